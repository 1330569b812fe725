"""An entity, or a whole source, that has stopped sending or sends far less than it should."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...model.signal import Chart, Signal
from ...text.format import clock, number, span
from ..arrays import Bools, Floats, lowest, quantile, tails
from ..detector import CERTAIN, Track, Watch
from ..timeline import DAY, DAYS, FINE, HOUR, MINUTE, Timeline

SILENCE, DROP = "silence", "drop"
ENTITY_GAP, SOURCE_GAP = 10 * MINUTE, 30 * MINUTE
"""Shorter gaps are restarts, of a service or of what collects its events."""
_RETIRED_AFTER = DAY
_SETTLED_AFTER = 3 * HOUR
_MISSED_BEATS = 4
_DROP_FACTOR = 4
"""A drop leaves at most one event in this many."""


def silences(
    watch: Watch, tracks: Sequence[Track], events: Floats, heard: Bools, lags: Floats, *, whole_source: bool = False
) -> Iterator[Signal]:
    """`heard` marks the buckets in which silence means something: for an entity, those in which its source spoke."""
    timeline, least = watch.timeline, SOURCE_GAP if whole_source else ENTITY_GAP
    active = events > 0
    after = len(timeline) - active[:, ::-1].argmax(axis=1)
    since = watch.since(SILENCE, tracks)
    gaps = timeline.end - lags - timeline.edges[after]
    watched = np.where(heard, timeline.widths, 0)
    first_seen = timeline.starts[active.argmax(axis=1)]
    born = first_seen[active.any(axis=1)].min(initial=timeline.end)
    # Any event since it began ends a silence, even if the next is an hour away.
    lasting = np.isfinite(since) & (timeline.starts[after - 1] < since) & ~active[:, timeline.window :].any(axis=1)
    nightly = active[:, : timeline.hours].sum(axis=1) <= 2 * DAYS
    retired = gaps > (
        DAYS * DAY if whole_source else _RETIRED_AFTER + DAY * (nightly & (first_seen < timeline.end - 3 * DAY))
    )
    for row in np.flatnonzero(active.any(axis=1) & ~retired & ((gaps >= least) | lasting)).tolist():
        track, first = tracks[row], int(after[row])
        waited = np.minimum(watched, (timeline.end - lags[row] - timeline.starts).clip(0))
        waited[:first] = 0
        ongoing = watch.ongoing(SILENCE, track) if lasting[row] else None
        age = timeline.edges[first] - first_seen[row]
        if ongoing and ongoing.alarming:
            alarming = True
        elif waited.sum() < least or age < min(_SETTLED_AFTER, 0.8 * (timeline.edges[first] - born)):
            continue
        elif _broke_its_flow(watch, events[row], heard, first, waited):
            alarming = True
        elif (verdict := _missed_its_hours(watch, active[row], heard, first, waited)) is None:
            continue
        else:
            alarming = verdict
        began = ongoing.since if ongoing else float(timeline.edges[first])
        hourly = events[row, :first].sum() / age * HOUR
        text = f"silent for {span(timeline.end - began)}, since {clock(began)}"
        text += f"; it averaged {number(hourly)} events an hour"
        severity = (9 if whole_source else 7) if alarming else 0.9
        yield track.signal(SILENCE, text, severity, began, _chart(timeline, events[row], began), alarming=alarming)


def heard_buckets(timeline: Timeline, total: Floats) -> Bools:
    """All but a source's own gaps: those where it would have sent several events, and the one it is in now."""
    spoke = total > 0
    pace = np.median((total / timeline.widths)[spoke.argmax() :])
    return spoke | ((pace * timeline.widths < 5) & np.maximum.accumulate(spoke[::-1])[::-1])


def _broke_its_flow(watch: Watch, events: Floats, heard: Bools, first: int, waited: Floats) -> bool:
    """It sent steadily until it stopped, and on other days it went on at this time."""
    timeline = watch.timeline
    lived = np.arange((events > 0).argmax(), first)
    lived = lived[heard[lived]]
    hours, lately = events[lived[lived < timeline.hours]][-24:], events[lived[timeline.widths[lived] == FINE]]
    pauses, beats = np.diff(np.flatnonzero(lately)), lately[lately > 0][1:-1]
    rests = (np.diff(np.sign(hours)) < 0).sum()
    even = len(hours) < 3 or np.median(abs(np.diff(hours[1:]))) <= 0.05 * hours.mean()
    regular = len(pauses) >= 4 and np.ptp(pauses) == 0 and not (lately[: pauses[0]] == 0).all() and hours[-2:].all()
    if even and regular and np.ptp(beats) <= 0.25 * beats.max() + (beats.min() > 1):
        pace, needed, usual_pause = beats.mean() / (pauses[0] * FINE), _MISSED_BEATS, (pauses[0] - 1) * FINE
    elif len(pauses) >= (5 if len(hours) else 3) and (lately > 0).mean() >= 0.8 and hours[-2:].all() and rests <= 2:
        # The median, since a burst says nothing of the pace; nor does a busy spell after a nearly idle hour.
        pace = min(np.median(lately) / FINE, _DROP_FACTOR * hours[1:][-3:].min(initial=np.inf) / HOUR)
        needed, usual_pause = CERTAIN, (pauses.max() - 1) * FINE
    elif len(hours) >= 3 and hours.all():
        pace, needed, usual_pause = hours[1:].min() / HOUR, CERTAIN, 0.75 * HOUR
    else:
        return False
    expected = (np.fmin(pace, _pace_on_other_days(timeline, events[None])[0]) * waited).sum()
    return waited.sum() >= 3 * usual_pause and expected >= needed * watch.strictness


def _missed_its_hours(watch: Watch, active: Bools, heard: Bools, first: int, waited: Floats) -> bool | None:
    """For an entity that sends now and then: None if its empty hours are no surprise, else whether to raise alarm."""
    timeline = watch.timeline
    past = slice(int(active.argmax()), min(first, timeline.hours))
    known = np.full(timeline.hours + 1, np.nan)
    known[past] = np.where(heard[past], ~active[past], np.nan)
    hours = np.isfinite(known).sum()
    if hours < 6 or waited.sum() < 2 * HOUR:
        return None
    idle = (np.nansum(known) + 1) / (hours + 2)
    days = known[timeline.same_hour[:, first:].clip(-1)]
    seen, empty = np.isfinite(days).sum(axis=0), np.nansum(days, axis=0)
    chance = np.where(days[-1] == 1, 1, np.maximum((empty + idle) / (seen + 1), idle / 2))
    unlikely = -(np.log(chance) * waited[first:]).sum() / HOUR >= CERTAIN * watch.strictness
    # A nightly job is idle nearly always, so one missed run surprises only by how exactly it kept its hours.
    punctual = hours >= 72 and not np.nansum(abs(known[24:] - known[:-24]))
    due = (seen >= 3) & (empty == 0) & (timeline.ends[first:] <= timeline.end - HOUR) & (waited[first:] > 0)
    if not unlikely and not (punctual and due.any()):
        return None
    # Until a week is known, an entity that rests at night may rest at the weekend too.
    return bool(idle < 0.1 or (days[-1] == 0).any())


def drops(watch: Watch, tracks: Sequence[Track], events: Floats, heard: Bools, lags: Floats) -> Iterator[Signal]:
    """Far fewer events than in the hours before and than at this time on other days."""
    timeline = watch.timeline
    first = timeline.last(2 * ENTITY_GAP)
    seconds = np.where(heard, timeline.widths, 0)
    since = watch.since(DROP, tracks)
    count, before = events[:, first:].sum(axis=1), events[:, timeline.hours - 1 : first]
    pace_before = before.sum(axis=1) / timeline.widths[timeline.hours - 1 : first].sum()
    fell = count < pace_before * seconds[first:].sum() / 2
    lasting = abs(since - timeline.end) < _RETIRED_AFTER
    rows = np.flatnonzero((fell | lasting) & (lags == 0) & events[:, timeline.last(ENTITY_GAP) :].any(axis=1))
    if not len(rows):
        return
    other_days = _pace_on_other_days(timeline, events[rows])
    for row, on_other_days in zip(rows.tolist(), other_days, strict=True):
        began = min(float(since[row]), float(timeline.starts[first]))
        earlier = slice(timeline.bucket(began - 3 * HOUR), timeline.bucket(began))
        paces = np.where(heard[earlier], events[row, earlier] / timeline.widths[earlier], np.nan)
        # The slowest of the hours before, and the median of their buckets, so that the end of a surge is no drop.
        pace = np.fmin(quantile(paces[None], 0.25)[0], lowest(paces[: max(timeline.hours - earlier.start, 0)]))
        expected = tails(np.fmin(pace, on_other_days[first:]) * seconds[first:])
        got = tails(events[row, first:])
        fraction = _DROP_FACTOR / 2 if lasting[row] else 1 + (_DROP_FACTOR - 1) * watch.strictness
        still_low = got[timeline.window - first] * fraction <= expected[timeline.window - first] + fraction
        if still_low and got[0] * fraction <= expected[0] and expected[0] - got[0] >= 3 * CERTAIN:
            text = f"{got[0]:,.0f} events in the last {span(timeline.end - timeline.starts[first])}"
            text += f", where at least {expected[0]:,.0f} are usual"
            severity = min(2 + math.log2(expected[0] / got[0]), 6)
            alarming = bool(np.isfinite(on_other_days[-1]))
            chart = _chart(timeline, events[row], began)
            yield tracks[row].signal(DROP, text, severity if alarming else 0.9, began, chart, alarming=alarming)


def _pace_on_other_days(timeline: Timeline, events: Floats) -> Floats:
    """Events a second at each bucket's time of day: that of a slow day, or last week's if less. NaN if unknown."""
    hours = events[:, : timeline.hours]
    known = np.maximum.accumulate(hours > 0, axis=1)
    padded = np.pad(np.where(known, hours / HOUR, np.nan), ((0, 0), (0, 1)), constant_values=np.nan)
    days = padded[:, timeline.same_hour.T.clip(-1)]
    slow_day = quantile(days.reshape(-1, DAYS), 0.25).reshape(days.shape[:2])
    return np.fmin(slow_day, days[:, :, -1])


def _chart(timeline: Timeline, events: Floats, since: float) -> Chart:
    hourly = np.where(np.maximum.accumulate(events > 0), events / timeline.widths * HOUR, np.nan)
    usual = hourly[None, timeline.ends <= max(since, timeline.ends[(events > 0).argmax()])]
    return timeline.chart(
        "events an hour", hourly, since, float(quantile(usual, 0.1)[0]), float(quantile(usual, 0.9)[0])
    )
