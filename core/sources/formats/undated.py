"""Gives a time to the lines of a text log that have only a clock, or no time at all."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta, tzinfo
from itertools import chain

from ....catalog.durations import MINUTE
from ...model.event import Rejection
from ..connector import TEXT, TIME, Entry, Record
from ..limits import BODY_BYTES

CLOCK = "triage:clock"
"""A record has this key if its line gave a time of day without a date."""
BORROWED = "triage:borrowed"
"""A record has this key if its time is that of a neighbouring line."""

_DATED_TOGETHER = 100_000
_BANNER_EVENTS = 1000
_DISORDER_S = 5 * MINUTE
"""Threads write a little out of order. A clock that goes back further than this has passed midnight."""


def with_dates(entries: Iterator[Entry], written_at: float, zone: tzinfo) -> Iterator[Entry]:
    """Dates the clocks from the end: the last is the latest such time before `written_at`, and so on backwards."""
    for entry in entries:
        if isinstance(entry, Rejection) or CLOCK not in entry[1]:
            yield entry
            continue
        held = _some(chain([entry], entries))
        following: dict[str | None, float] = {}
        for record in (each[1] for each in reversed(held) if not isinstance(each, Rejection) and CLOCK in each[1]):
            writer = record.get("container")
            at = _latest(time.fromisoformat(record[CLOCK]), following.get(writer, written_at) + _DISORDER_S, zone)
            following[writer] = record["time"] = record[TIME] = at
        yield from held


def _some(entries: Iterator[Entry]) -> list[Entry]:
    """Takes as many entries as may be held in memory."""
    held: list[Entry] = []
    size = 0
    for entry in entries:
        held.append(entry)
        size += len(entry.text if isinstance(entry, Rejection) else entry[1][TEXT])
        if len(held) == _DATED_TOGETHER or size > BODY_BYTES:
            break
    return held


def _latest(clock: time, limit: float, zone: tzinfo) -> float:
    moment = datetime.combine(datetime.fromtimestamp(limit, zone).date(), clock, zone)
    return (moment if moment.timestamp() <= limit else moment - timedelta(days=1)).timestamp()


def with_neighbours_times(entries: Iterator[Entry], state: Record) -> Iterator[Entry]:
    """Gives a line without a time the last one seen, which `state` keeps. A banner at the start takes the first."""
    waiting: list[tuple[int, Record]] = []
    size = 0
    for entry in entries:
        if isinstance(entry, Rejection):
            yield entry
            continue
        if TIME in entry[1] and not waiting:
            state["time"] = entry[1][TIME]
            yield entry
            continue
        waiting.append(entry)
        size += len(entry[1][TEXT])
        if TIME in entry[1]:
            state["time"] = entry[1][TIME]
        if "time" in state:
            for _, record in waiting:
                if TIME not in record:
                    record.update({"time": state["time"], TIME: state["time"], BORROWED: True})
        if "time" in state or len(waiting) == _BANNER_EVENTS or size > BODY_BYTES:
            yield from waiting
            waiting, size = [], 0
    yield from waiting
