"""Finds what keeps a delivery from being judged: times that were not read, and many rejected lines."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ...catalog.durations import MINUTE
from ...catalog.sources import Source
from ..model.problem import StoredProblem
from ..text.failure_words import words_of
from ..text.format import counted
from ..text.masking import Masker
from .connector import TEXT, TIME, Connector, Record, connector_of
from .formats.undated import BORROWED, CLOCK
from .limits import QUOTED_CHARS
from .parse.labels import quoted
from .parse.times import TimeReader

MANY_REJECTED = 10
_LOOKS_LIKE_A_TIME = re.compile(r"(?<![\d:])\d\d?:\d\d:\d\d(?![\d:])|\d{4}-\d\d-\d\d|\b1[5-9]\d{8}(?:\d{3})*\b")
_TIME_WORDS = frozenset(("ts", "t", "time", "timestamp", "datetime", "date", "at"))
_CLOSE_ENOUGH_S = 5 * MINUTE
"""An event that arrives this soon after its own time is judged in about the right window."""


@dataclass
class Timing:
    """Counts the events of a delivery whose times are not wholly their own."""

    on_arrival: int = 0
    clock_only: int = 0
    passed_over: int = 0
    """These took another line's time, although they seem to hold one."""
    field: str | None = None
    """A field that seems to hold the time that was not read."""
    line: str | None = None
    """The start of a line that seems to hold such a time, quoted and masked."""

    def count(self, config: Connector, records: Sequence[Record], now: float, masker: Masker) -> None:
        untimed = [] if config.event_time_field else [record for record in records if TIME not in record]
        self.on_arrival += len(untimed)
        if config.format != "text":
            self.field = self.field or (_time_field(config, untimed[0], now) if untimed else None)
            return
        self.clock_only += sum(CLOCK in record for record in records)
        borrowed = [record[TEXT] for record in records if BORROWED in record and _seems_timed(record[TEXT])]
        self.passed_over += len(borrowed)
        if not self.line and (lines := borrowed or [each[TEXT] for each in untimed if _seems_timed(each[TEXT])]):
            self.line = quoted(masker.texts([lines[0][:QUOTED_CHARS]])[0])


def _seems_timed(line: str) -> bool:
    return bool(_LOOKS_LIKE_A_TIME.search(line, 0, 60))


def _time_field(config: Connector, record: Record, now: float) -> str | None:
    for name, value in record.items():
        if _TIME_WORDS.intersection(words_of(name)[-1:]) and _seems_timed(str(value)):
            with suppress(ValueError):
                if now - TimeReader(config.timezone, config.time_format, now).read(value) < _CLOSE_ENOUGH_S:
                    return None
            return name
    return None


def unread_times(source: Source, timing: Timing, events: int, *, from_file: bool) -> StoredProblem | None:
    """A few lines without a time are usual in any log, and a posted event that holds none happened as it arrived."""
    unread = timing.on_arrival + timing.passed_over
    if unread * 5 < events or not unread or not (from_file or timing.field or timing.line):
        return None
    taken = "the time of their arrival" if timing.on_arrival >= timing.passed_over else "the time of another line"
    text = f"The times of {counted(unread, 'event')} of source {source.name} were not read, so they carry {taken}."
    if connector_of(source).format == "text":
        text += f" One starts with {timing.line}." if timing.line else ""
        fix = "Have the program write ISO 8601 times, or give the source a `pattern` with a group named `time`"
    else:
        likely = f", which seems to be {quoted(timing.field)}" if timing.field else ""
        fix = f"Set the source's `event_time_field` to the field that holds the time{likely}"
    return StoredProblem(
        f"unread-times/{source.name}", text, f"{fix}. An unusual spelling needs `time_format`.", source.name
    )


def rejected_lines(source: Source, rejected: int, lines: int, first_reason: str) -> StoredProblem:
    return StoredProblem(
        f"rejected-lines/{source.name}",
        f"Source {source.name} rejected {rejected:,} of {counted(lines, 'line')}. The first: {first_reason}",
        f"See them with `prefect-triage rejected {source.name}`, and correct the source's config or the sender.",
        source.name,
    )
