"""`why`: says why something failed. Each form imports only what it needs."""

import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ...catalog.errors import UsageError
from ...core.report.diagnosis_rows import Answer
from ...core.text.escaping import one_line
from ..diagnosis_output import print_answers
from ..options import COMMON, Common
from ..output import say, warn


def why(
    target: Annotated[
        str | None,
        Parameter(help="A flow run's id, name or URL, a deployment, a flow, or label=key. Default: everything."),
    ] = None,
    /,
    *,
    log: Annotated[
        Path | None,
        Parameter(help="The output of one job that failed; - is standard input.", allow_leading_hyphen=True),
    ] = None,
    common: Common = COMMON,
) -> int:
    """Say why something failed, whether a retry would help, and what to do next."""
    if log is None:
        return _from_server(target, common)
    if target:
        raise UsageError("give either a target or --log, not both")
    print_answers([_from_log(log)], as_json=common.json)
    return 0


def _from_server(target: str | None, common: Common) -> int:
    from ...core.report.why import what_is_wrong
    from ..prefect_api.connection import prefer_local_server

    prefer_local_server()
    report = what_is_wrong(target, common.open_if_any(), time.time())
    print_answers(report.answers, as_json=common.json)
    for problem in report.problems:
        warn(problem)
    if not (report.answers or report.problems or common.json):
        say(one_line(report.all_clear, 1000))
    return 1 if report.problems else 0


def _from_log(path: Path) -> Answer:
    from ...core.diagnose.job_log import diagnose_log
    from ...core.sources.files.archives import open_input
    from ...core.sources.files.lines import text_lines

    with open_input(path) as (members, _):
        lines = (line for member in members for line in text_lines(member.stream))
        return Answer(*diagnose_log("standard input" if str(path) == "-" else path.name, lines))
