"""A measurement heading for its limit, judged by the time left."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...model.signal import Signal
from ...text.escaping import one_line
from ...text.format import clock, number, span
from ..arrays import Floats, highest, quantile, ratio, steps
from ..detector import Readings, Watch
from ..metric_kinds import Gauge
from ..timeline import HOUR, MINUTE, Timeline

KIND = "filling"
_SPANS = (15 * MINUTE, 30 * MINUTE, HOUR, 4 * HOUR, 12 * HOUR)
_HALF, _HIGH, _DANGEROUS, _FULL = 0.5, 0.85, 0.9, 0.98
_HORIZONS = ((0.7, _HIGH), (3 * HOUR, 24 * HOUR))
"""The time left that makes a signal, by the share used: the emptier it is, the likelier that a rise stops by itself."""
_REACH = 12
"""A trend is carried forward at most this many times as long as it has lasted."""
_LEAST_RISE = 0.01
_CLEARED = 0.05
"""A fall of this share of the whole means that space was freed."""
_PATIENCE = HOUR


def filling(watch: Watch, readings: Readings, gauges: Sequence[Gauge]) -> Iterator[Signal]:
    timeline = watch.timeline
    means = ratio(readings.total, readings.count)
    limits, worse = np.array([(gauge.limit, gauge.worse) for gauge in gauges], float).T
    # Free space has no stated size: the most that was ever free stands in for it.
    sizes = np.array([gauge.full_scale or np.nan for gauge in gauges])
    sizes = np.where(worse > 0, limits, np.where(np.isnan(sizes), highest(readings.high), sizes)).clip(1e-12)
    used, *extremes = (
        1 - (limits[:, None] - values) * (worse / sizes)[:, None] for values in (means, readings.low, readings.high)
    )
    troughs, peaks = np.minimum(*extremes), np.maximum(*extremes)
    spread = peaks - troughs

    last = len(timeline) - 1 - (readings.count[:, ::-1] > 0).argmax(axis=1)
    levels = used[np.arange(len(used)), last]
    since = watch.since(KIND, readings.tracks)
    unsized = np.array([gauge.worse < 0 and gauge.full_scale is None for gauge in gauges])
    fresh = timeline.ends[last] > min(timeline.start, timeline.end - _PATIENCE)
    rows = np.flatnonzero(fresh & ((levels >= _HALF) | unsized | np.isfinite(since)))
    if not len(rows):
        return
    trends = [_trend(timeline, used[rows], spread[rows], readings.count[rows], seconds) for seconds in _SPANS]
    paces = np.stack(trends, axis=1)
    left = ratio((1 - levels[rows]).clip(0)[:, None], paces)
    horizon = np.asarray(np.interp(levels[rows], *_HORIZONS), float) / watch.strictness
    lasting = np.isfinite(since[rows])
    slack = np.where(lasting, 2, 1)[:, None]
    soon = left <= np.minimum(horizon[:, None], _REACH * np.array(_SPANS)) * slack

    for i in np.flatnonzero(soon.any(axis=1) | (levels[rows] >= _FULL) | lasting).tolist():
        row, level = int(rows[i]), float(levels[rows[i]])
        track, gauge = readings.tracks[row], gauges[row]
        ongoing = watch.ongoing(KIND, track)
        if ongoing and level < _FULL and _was_cleared(used[row, timeline.bucket(ongoing.since) :], level):
            ongoing = None
        best = int(np.where(soon[i], left[i], np.inf).argmin())
        began = ongoing.since if ongoing else _began(timeline, used[row], _SPANS[best])
        before = slice(timeline.bucket(began))
        unit = "%" if gauge.full_scale == 100 else ""
        text = f"{one_line(track.subject, 100)} is at {number(means[row, last[row]])}{unit}"
        if level >= _FULL and (ongoing or not highest(peaks[row, : timeline.last(_PATIENCE)][-48:]) >= _FULL):
            text, severity = f"{text}, at its limit of {number(limits[row])}{unit}", 10.0
        elif soon[i].any() and (ongoing or not _has_come_back(peaks[row], troughs[row], timeline.bucket(began), level)):
            hourly = paces[i, best] * HOUR * sizes[row]
            text += f" and {'rising' if gauge.worse > 0 else 'falling'} {number(hourly)} an hour since {clock(began)}"
            text += f": about {span(left[i, best])} until {number(limits[row])}{unit}"
            severity = 10 / math.sqrt(1 + left[i, best] / HOUR)
        elif ongoing and level >= _HIGH and level >= highest(used[row, timeline.last(_PATIENCE) :]) - 0.01:
            # Growth comes in fits. It is over once the level has fallen, or has stood for an hour.
            if level - used[row, timeline.last(_PATIENCE)] > 0.005:
                yield ongoing
            continue
        else:
            continue
        usual = means[None, row, before] if readings.count[row, before].any() else None
        low, high = (None, None) if usual is None else (float(quantile(usual, share)[0]) for share in (0.05, 0.95))
        yield track.signal(KIND, text, severity, began, timeline.chart(track.subject, means[row], began, low, high))


def _trend(timeline: Timeline, used: Floats, spread: Floats, count: Floats, seconds: float) -> Floats:
    """The rise a second over the last so many seconds, where each third rose from the one before; a step does not."""
    first = timeline.bucket(timeline.end - seconds)
    middles = (timeline.starts + timeline.widths / 2)[first:]
    third = float(timeline.end - timeline.starts[first]) / 3
    cuts = [int(middles.searchsorted(timeline.end - back * third)) for back in (3, 2, 1)]
    weights = count[:, first:]
    size = np.add.reduceat(weights, cuts, axis=1)
    level = ratio(np.add.reduceat(np.nan_to_num(used[:, first:]) * weights, cuts, axis=1), size)
    at = ratio(np.add.reduceat((middles - timeline.end) * weights, cuts, axis=1), size)
    rises = np.diff(level, axis=1)
    paces = ratio(rises, np.diff(at, axis=1))
    # A step inside the middle third also lifts both parts, so no single bucket may hold most of the rise.
    changes = steps(used[:, first:])
    rise = np.nansum(changes, axis=1)
    gradual = (np.fmax(highest(changes), highest(spread[:, first:])) <= 0.7 * rise) & (rise >= _LEAST_RISE)
    wobble = quantile(abs(np.diff(steps(used[:, timeline.hours :]), axis=1)), 0.5)
    clear = ~(rises.min(axis=1) <= 3 * wobble / np.sqrt(np.maximum((weights > 0).sum(axis=1) / 3, 1)))
    return np.where(gradual & clear & (rises.min(axis=1) > 0), paces[:, -1].clip(None, 2 * paces[:, 0]), np.nan)


def _began(timeline: Timeline, used: Floats, seconds: float) -> float:
    """The start of the rise that was seen over the last so many seconds."""
    known = np.flatnonzero(~np.isnan(used))
    at = int(known.searchsorted(timeline.bucket(timeline.end - seconds)).clip(0, len(known) - 1))
    pace = (used[known[-1]] - used[known[at]]) / max(timeline.starts[known[-1]] - timeline.starts[known[at]], 1)
    while at and used[known[at]] - used[known[at - 1]] > pace / 4 * np.diff(timeline.starts[known[at - 1 : at + 1]])[0]:
        at -= 1
    return float(timeline.starts[known[at]])


def _was_cleared(used: Floats, level: float) -> bool:
    """A rise after space was freed is a new one, to be judged afresh."""
    return bool(highest(used) - level >= _CLEARED)


def _has_come_back(peaks: Floats, troughs: Floats, began: int, level: float) -> bool:
    """From this level: at least twice, as a log that is rotated does, or once if it was not dangerously high."""
    known = np.flatnonzero(~np.isnan(peaks[:began]))
    reached = peaks[known] >= level - _LEAST_RISE
    falls = reached & (np.append(troughs[known[1:]], -np.inf) < level - _LEAST_RISE)
    # A fall in the middle of a bucket shows on both of its borders.
    runs = np.diff(np.flatnonzero(np.diff(falls, prepend=False, append=False)))[::2]
    return bool(((runs + 1) // 2).sum() >= (2 if highest(peaks[known]) >= _DANGEROUS else 1))
