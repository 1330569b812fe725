"""Learns how late each entity's events arrive, so that waiting for the next batch is not taken for silence."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ....catalog.durations import DAY, HOUR, MINUTE
from ...model.entity import Entity
from ..events.columns import Floats, Mask
from .grid import Grid

LATELY = 2 * HOUR
"""Arrivals are known to five minutes for this long, and a delay counts for at least this long."""
REMEMBERED = 15 * DAY
"""Earlier arrivals are known by the hour or the day for this long, which covers a weekly upload."""
_BUCKET = 5 * MINUTE
_LONG = 10 * MINUTE
_MARGIN = 1.25
"""A batch may come a little later than the ones before it, so a long delay is stretched by this factor."""
_CAUGHT_UP = 4
"""An entity has caught up once its events arrive this many times sooner than they did."""
_ZONE_STEP = 30 * MINUTE


@dataclass(frozen=True, slots=True)
class Lateness:
    entity: Entity
    source: str
    seconds: float
    """Its events from this long ago may still be on their way."""
    known_until: float | None
    """Where delays are its rhythm, the time of the newest event that came late. Later ones may be missing."""
    clock_offset: float = 0
    """Set when every event is late by the same whole number of half hours, as with a wrong time zone."""


def arrival_edges(now: float) -> tuple[Floats, Floats]:
    """The edges of the buckets of arrival: those made of whole hours, and then those made of whole minutes."""
    by_minute = (now - LATELY) // HOUR * HOUR
    hours = np.union1d(np.arange(0, REMEMBERED, DAY), np.arange(0, 2 * DAY, HOUR))
    return (by_minute - hours[::-1]).astype(np.float64), np.arange(by_minute, now + _BUCKET + 1, _BUCKET)


def lateness(
    lags: Grid, edges: Floats, now: float, watched_from: float, count_events: Callable[[list[float]], Grid]
) -> Iterator[Lateness]:
    """`lags` holds how late the events were that arrived between each two `edges`."""
    ends = edges[1:].clip(max=now)
    delays = np.nan_to_num(lags.high)
    # A long delay that came only once may be history being loaded, so it counts only from when the watch began.
    runner_up, longest = np.sort(delays, axis=1)[:, -2:].T
    is_once = (runner_up * _MARGIN < longest)[:, None] & (delays > HOUR)
    delays = np.where(is_once, delays.clip(max=(edges[:-1] - watched_from).clip(0)), delays)
    worst = np.where(now - ends <= np.maximum(LATELY, 2 * delays), delays, 0).max(axis=1, initial=0)
    is_long = (delays * _CAUGHT_UP >= worst[:, None]) & (delays > 0)
    last_long = len(ends) - 1 - is_long[:, ::-1].argmax(axis=1)
    # A delay that keeps coming is a rhythm, even beside prompt events, as when one of a service's hosts uploads hourly.
    earlier = np.where(is_long & (ends <= (ends[last_long] - worst / 2)[:, None]), ends, -np.inf).max(axis=1)
    may_be_over = (worst > _LONG) & (ends[last_long] - earlier > 2 * worst)
    since = {row: float(ends[last_long[row]] + _BUCKET) for row in np.flatnonzero(may_be_over).tolist()}
    starts = sorted({at for at in since.values() if at < now})
    later = count_events([*starts, now]) if starts else None
    counts = dict(zip((series[:2] for series in later.series), later.count, strict=True)) if later else {}
    for row, series in enumerate(lags.series):
        seconds, own = float(worst[row]), counts.get(series[:2])
        # Events that happened after the last long delay have already arrived, so that delay is over.
        if own is not None and since.get(row, now) < now and own[starts.index(since[row]) :].any():
            seconds = float(delays[row, last_long[row] + 1 :].max(initial=0))
        if seconds:
            offset = _clock_offset(lags.low[row], lags.high[row], ends > now - LATELY) if seconds > _LONG else 0
            known_until = None if row in since else float(edges[last_long[row]] - lags.low[row, last_long[row]])
            yield Lateness(
                series.entity, series.source, seconds * (_MARGIN if seconds > _LONG else 1), known_until, offset
            )


def _clock_offset(low: Floats, high: Floats, is_recent: Mask) -> float:
    """A batch holds events of many ages. Under a wrong clock, the newest event of each arrival is equally old."""
    newest = low[is_recent & ~np.isnan(high)]
    if len(newest) < 3:
        return 0
    offset = round(float(newest.min()) / _ZONE_STEP) * _ZONE_STEP
    return offset if offset >= HOUR and (abs(newest - offset) <= _LONG).all() else 0
