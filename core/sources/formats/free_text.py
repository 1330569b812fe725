"""Plain text logs, with the catalog's pattern or without one."""

import re
from collections.abc import Iterator

from ...model.event import Rejection
from ..connector import TEXT, TIME, Entry, Record
from ..files.lines import Line
from ..parse.patterns import TimedPattern
from .logs import each_line
from .stack_traces import OpenEvent, joined, level_of

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_LEADING_TIME = re.compile(
    r"(\[?[A-Za-z]{3,8}\]?[ :|-]{1,6}(?=\[?\d{4}[-/])|\d+:[A-Z] )?"  # A level may come first, or Redis's process id.
    rf"\[?(\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}(?:Z| ?[-+]\d\d:?\d\d\b| UTC\b)?"
    rf"|\d\d/[A-Z][a-z]{{2}}/\d{{4}}[: ]{_CLOCK}(?: [-+]\d{{4}})?"
    rf"|\d\d?[-/. ]\w{{1,3}}[-/. ]\d{{4}} {_CLOCK}"
    rf"|[A-Z][a-z]{{2}} [A-Z][a-z]{{2}} +\d\d? {_CLOCK} \d{{4}}"
    rf"|[A-Z][a-z]{{2}} +\d\d? {_CLOCK})\]?[ :|-]*"
)
_UNMATCHED = "_unmatched"


def read_text(lines: Iterator[Line], pattern: str | None, state: Record) -> Iterator[Entry]:
    return _by_pattern(lines, TimedPattern(pattern, "the source")) if pattern else _by_leading_time(lines, state)


def _by_leading_time(lines: Iterator[Line], state: Record) -> Iterator[Entry]:
    """Reads lines that start with a time. A line without one takes the last time seen, which `state` keeps."""

    def parse(line: str) -> Record:
        if stamp := _LEADING_TIME.match(line):
            state["time"], line = stamp[2], (stamp[1] or "") + line[stamp.end() :] or line
        record: Record = {"message": line, "level": level_of(line), "stamped": bool(stamp), TEXT: line}
        if "time" in state:
            record["time"] = record[TIME] = state["time"]
        return record

    return joined(each_line(lines, parse), lambda event, line: not line["stamped"] and event.is_continued_by(line))


def _by_pattern(lines: Iterator[Line], pattern: TimedPattern) -> Iterator[Entry]:
    """Starts an event at each line that matches. Any other line continues the event before it."""

    def parse(line: str) -> Record:
        if not (match := pattern.search(line)):
            return {_UNMATCHED: True, TEXT: line}
        return {"message": line, "level": level_of(line), **match.groupdict(), TEXT: line}

    def continues(event: OpenEvent, record: Record) -> bool:
        return _UNMATCHED in record and _UNMATCHED not in event.record

    for entry in joined(each_line(lines, parse), continues):
        if not isinstance(entry, Rejection) and _UNMATCHED in entry[1]:
            yield Rejection(entry[0], "it does not match the source's `pattern`", entry[1][TEXT])
        else:
            yield entry
