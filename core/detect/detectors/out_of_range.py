"""A measurement that has left its own range.

Three views of it are compared with their own past: single readings, the mean of the last minutes, and the mean of the
last hour. A view is out of range when it beats the week's record by a little, or what is usual at this time of day by a
lot. Falls are judged as rises of the negated values.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...model.signal import Signal
from ...text.escaping import one_line
from ...text.format import clock, number, span
from ..arrays import TINY, Bools, Floats, highest, quantile, ratio, steps
from ..detector import Readings, Watch
from ..metric_kinds import Gauge
from ..timeline import DAY, FINE, HOUR, Timeline

KIND = "range"
_PAST_RECORD = 0.1
"""How far past the record, in widths of the range."""
_PAST_USUAL = 1.0
"""How far past the usual range, in widths of it."""
_USUAL = 0.95
"""The usual range holds this share of hours on either side, and the same time of day on every day."""
_PAST_NOISE = 2.0
"""How far past either, in typical changes from one hour to the next."""
_DENSE = 60
"""With more readings an hour than this, single ones are outliers by nature and only means are judged."""
_LEAST_READINGS = 5
_LEAST_POINTS = 0.01
"""The least change in a percentage, as a share of its scale."""
_NEW_NORMAL, _NEW_NORMAL_WHEN_WORSE = 6 * HOUR, DAY
_PATIENCE = 3 * HOUR


@dataclass(frozen=True, slots=True)
class _View:
    phrase: str
    seconds: float
    now: Floats
    """With a first axis for the direction: the value, then its negation."""
    past: Floats


def out_of_range(watch: Watch, readings: Readings, gauges: Sequence[Gauge]) -> Iterator[Signal]:
    timeline, count = watch.timeline, readings.count
    worse, least_change, scale = np.array([(g.worse, g.least_change, g.full_scale or 0) for g in gauges], float).T
    since = watch.since(KIND, readings.tracks)
    lasting = abs(timeline.end - since) < np.where(worse == 0, _NEW_NORMAL, _NEW_NORMAL_WHEN_WORSE)
    first = timeline.last(FINE)
    past = timeline.ends <= np.where(lasting, since, timeline.starts[first])[:, None]
    means = ratio(readings.total, count)
    outliers = np.array([gauge.has_outliers for gauge in gauges])
    known = np.where(past, _mean(readings.total, count, readings.high, outliers[:, None]), np.nan)
    centre = quantile(known, 0.5)
    age = np.where(past & (count > 0), timeline.widths, 0).sum(axis=1)
    judged = (count.sum(axis=1, where=past) >= _LEAST_READINGS) & count[:, first:].any(axis=1)
    signs = np.array([1.0, -1.0])[:, None]
    wanted = judged & (signs * worse >= 0)
    least = np.maximum(least_change * abs(centre), _LEAST_POINTS * scale)
    least *= np.where(age < DAY, np.where(worse == 0, 5, 2), 1)
    strictness = watch.strictness * np.where(lasting, 0.5, 1)

    views = _views(timeline, readings, known, past, age, outliers)
    latest = views[1].now
    found: dict[int, tuple[float, _View, int, Floats]] = {}
    for view in views:
        far = wanted & (view.now - signs * centre > least * strictness)
        rows = np.flatnonzero(far.any(axis=0))
        if not len(rows):
            continue
        bounds, beyond = _compare(timeline, view.now[:, rows], view.past[:, rows], age[rows], strictness[rows])
        # An hour's mean remembers a spike that is over.
        over = (view is views[-1]) & (latest - signs * centre < (view.now - signs * centre) / 4)
        beyond[(~far | over)[:, rows]] = 0
        for side, i in np.argwhere(beyond > 0).tolist():
            if beyond[side, i] > found.get(rows[i], (0,))[0]:
                found[int(rows[i])] = (float(beyond[side, i]), view, side, bounds[:, i])

    for row, (beyond, view, side, bounds) in found.items():
        track, sign = readings.tracks[row], 1 - 2 * side
        began = float(since[row] if lasting[row] else timeline.starts[first])
        low, high = -float(bounds[1]), float(bounds[0])
        text = (
            f"{one_line(track.subject, 100)} {view.phrase} {number(sign * view.now[side, row])}"
            f"{f' over {span(view.seconds)}' if view.seconds else ''}, {'below' if side else 'above'} its usual "
            f"{number(low)} to {number(high)} since {clock(began)}"
        )
        values = means[row] if view.seconds else (readings.low if side else readings.high)[row]
        chart = timeline.chart(track.subject, values, began, low, high)
        alarming = bool(side) or not gauges[row].is_traffic
        severity = min(1.5 + math.log2(1 + beyond), 8) if alarming else 0.9
        yield track.signal(KIND, text, severity, began, chart, alarming=alarming)
    # Between two readings nothing has changed.
    waiting = lasting & ~count[:, first:].any(axis=1) & count[:, timeline.last(_PATIENCE) :].any(axis=1)
    yield from filter(None, (watch.ongoing(KIND, readings.tracks[row]) for row in np.flatnonzero(waiting).tolist()))


def _mean(total: Floats, count: Floats, high: Floats, outliers: Bools) -> Floats:
    """One very slow request can lift a mean on its own, so where there are outliers the highest reading is left out."""
    trimmed = outliers & (count > 1)
    return ratio(total - np.where(trimmed, high, 0), count - trimmed)


def _views(
    timeline: Timeline, readings: Readings, known: Floats, past: Bools, age: Floats, outliers: Bools
) -> list[_View]:
    def mean_from(bucket: int) -> Floats:
        total, count = readings.total[:, bucket:].sum(axis=1), readings.count[:, bucket:].sum(axis=1)
        mean = _mean(total, count, highest(readings.high[:, bucket:]), outliers)
        return np.stack([mean, -mean])

    first = timeline.last(FINE)
    seconds = timeline.end - timeline.starts[first]
    extremes, means = np.stack([readings.high, -readings.low]), np.stack([known, -known])
    dense = readings.count[:, timeline.last(HOUR) :].sum(axis=1) > _DENSE
    peaks = np.where(past, extremes, np.nan)
    # Had an hour's departure from its neighbours all come in these few minutes, this is what they would have averaged.
    departure = np.zeros_like(known)
    departure[:, 1:-1] = np.nan_to_num(abs(known[:, 1:-1] - (known[:, :-2] + known[:, 2:]) / 2))
    bursts = np.where(dense[:, None], means + departure * (timeline.widths / seconds - 1).clip(0), np.inf)
    # Until a whole day is known, a rise over hours may be just the morning.
    hours = np.where((np.arange(len(timeline)) < timeline.hours) & (age >= DAY)[:, None], means, np.nan)
    return [
        _View("reached", 0, np.where(dense | outliers, np.nan, highest(extremes[:, :, first:])), peaks),
        _View("averaged", seconds, mean_from(first), np.minimum(bursts, peaks)),
        _View("averaged", HOUR, mean_from(timeline.last(HOUR)), hours),
    ]


def _compare(timeline: Timeline, now: Floats, past: Floats, age: Floats, strictness: Floats) -> tuple[Floats, Floats]:
    """The range that each value was held to, and by how many widths of it the value is outside; 0 if it is not."""
    flat = past.reshape(-1, past.shape[-1])
    record = highest(past)
    hours = timeline.same_hour[:, -1]
    around = np.concatenate([hours - 1, hours, hours + 1, [timeline.hours - 1]])
    usual = np.fmax(quantile(flat, _USUAL).reshape(now.shape), highest(past[:, :, around[around >= 0]]))
    # A slow leak drags the record along, but rises by stages out of the range of the days before.
    older, midway = (highest(past[:, :, : timeline.hours - back]) for back in (12, 6))
    stage = (now - older) / 5
    gradual = (now > record) & (record > midway + stage) & (midway > older + stage) & (age >= DAY)
    drifted = np.where(gradual, older, np.nan)
    # A short history has not shown its extremes yet, and under a day not even its daily cycle.
    changes = steps(flat)
    noise = np.nan_to_num(quantile(abs(changes), 0.5)).reshape(now.shape) * (_PAST_NOISE + DAY / age.clip(6 * HOUR))
    # What has only ever grown, such as a running total, has no range to leave.
    noise[((changes > 0).sum(axis=1) >= 4 + 20 * (changes <= 0).sum(axis=1)).reshape(now.shape)] = np.inf
    past_record = np.where(age < DAY, _PAST_USUAL, _PAST_RECORD)

    bounds, beyond = record, np.zeros_like(now)
    for edge, margin in ((drifted, 2 * _PAST_USUAL), (usual, _PAST_USUAL), (record, past_record)):
        other = np.where(np.isnan(edge[::-1]), older[::-1], edge[::-1])
        width = (edge + other).clip(TINY)
        outside = now - edge > np.maximum(margin * width, noise) * strictness
        beyond = np.where(outside, (now - edge) / np.maximum(width, 0.1 * abs(edge)), beyond)
        bounds = np.where(outside.any(axis=0), np.where(np.isnan(edge), older, edge), bounds)
    return bounds, beyond
