"""Finds the counts in a run's logs and artifacts, such as the 0 in `Loaded 0 rows`."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, cast

from ....sources.connectors.prefect_rest.records import Artifact, Log
from ....text.masking import mask
from ..engine_words import is_output

_COUNT = re.compile(
    r"(?<![\w.,/#-])(?<!\d:)(\d{1,3}(?:,\d{3})+|\d{1,15})(?:\.0+)?(?![\w/-]|[.,:]\d)"
    r"(?! ?(?:%|(?:ms|s|secs?|seconds?|mins?|minutes?)\b))"
)
"""A whole number that stands alone, and is not part of a date, a time, an id or a duration."""
_VARIABLE = re.compile(r"[\w.,:/-]*\d[\w.,:/-]*")
_NOT_WORK = re.compile(
    r"err|fail|warn|reject|skip|retr(?:y|ie)|dup|invalid|missing|drop|remain|pending|left|null|bad|late|stale|delet"
    r"|backlog|queue|lag|code|status|exit|attempt|offset|page|index|hour|minute|second|duration|elapsed|\bids?\b",
    re.IGNORECASE,
)
"""None of these is good news, or no news."""
_LONGEST_LINE, _MOST_LINES, _SMALL_TABLE = 300, 50, 20


class Measure(NamedTuple):
    name: str
    """The same in every run, such as `Loaded N rows` with the number's place in it."""
    value: float
    quote: str


def measures_of_logs(logs: Iterable[Log]) -> Iterator[Measure]:
    for log in logs:
        if is_output(log) and "\n" not in log.message.strip():
            yield from _of_line(log.message.strip())


def phrase_of(measure: Measure) -> str:
    """The longest part of its line that is the same in every run, to search for."""
    return max(re.split(r'["\\]|\[masked\]|\*{3}', _VARIABLE.sub('"', measure.quote)), key=len).strip()


def _of_line(line: str, lead: str = "") -> Iterator[Measure]:
    if len(line) > _LONGEST_LINE:
        return
    template = _VARIABLE.sub(lambda word: re.sub(r"\d(?:.*\d)?", "N", word[0]), line)
    for place, found in enumerate(_COUNT.finditer(line)):
        before, after = re.split(r"[,;(]|\d", line[: found.start()])[-1], re.split(r"[,;(]|\d", line[found.end() :])[0]
        is_named = before.rstrip().endswith(("=", ":"))
        label = before.split()[-2:] + ([] if is_named else after.split()[:2])
        if not _NOT_WORK.search(" ".join(label)):
            yield Measure(f"{lead}{template} #{place}", float(found[1].replace(",", "")), lead + line)


def measures_of_artifact(artifact: Artifact) -> Iterator[Measure]:
    lead = f"artifact {artifact.key or artifact.type}: "
    if artifact.type == "markdown" and isinstance(artifact.data, str):
        for line in mask(artifact.data[: _MOST_LINES * _LONGEST_LINE]).splitlines()[:_MOST_LINES]:
            yield from _of_line(line.strip(), lead)
    elif artifact.type == "table":
        rows = _rows(artifact.data)
        if not _NOT_WORK.search(artifact.key or ""):
            yield Measure(f"{lead}rows", len(rows), f"{lead}a table of {len(rows)} rows")
        for row in rows if len(rows) <= _SMALL_TABLE else ():
            words = " ".join(_VARIABLE.sub("N", cell) for cell in row.values() if isinstance(cell, str))
            for column, cell in row.items():
                if type(cell) in (int, float) and not _NOT_WORK.search(name := f"{words} {column}".strip()):
                    yield Measure(lead + name, cell, mask(f"{lead}{name} = {cell}"))


def _rows(data: Any) -> list[dict[str, Any]]:
    """A table is stored as JSON text: a list of mappings, a list of lists, or a mapping of columns."""
    with suppress(ValueError, TypeError):
        table = json.loads(data) if isinstance(data, str) else data
        if isinstance(table, dict):
            columns = cast(dict[str, list[Any]], table)
            return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=False)]
        return [
            row if isinstance(row, dict) else {f"column {n + 1}": cell for n, cell in enumerate(row)} for row in table
        ]
    return []
