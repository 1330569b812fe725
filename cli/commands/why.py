"""`why`: says why something failed. Each form imports only what it needs."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ...catalog.errors import UsageError
from ...core.report.diagnosis_rows import Answer
from ..diagnosis_output import print_answers
from ..options import COMMON, Common


def why(
    *,
    log: Annotated[
        Path | None,
        Parameter(help="The output of one job that failed; - is standard input.", allow_leading_hyphen=True),
    ] = None,
    common: Common = COMMON,
) -> None:
    """Say why something failed, whether a retry would help, and what to do next."""
    if log is None:
        raise UsageError("say what to diagnose: --log FILE")
    print_answers([_from_log(log)], as_json=common.json)


def _from_log(path: Path) -> Answer:
    from ...core.diagnose.job_log import diagnose_log
    from ...core.sources.files.lines import open_input, text_lines

    with open_input(path) as (stream, _):
        return Answer(*diagnose_log("standard input" if str(path) == "-" else path.name, text_lines(stream)))
