"""More failures than usual: a spike, a slow ramp, or a few runs that all failed."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...model.signal import Signal
from ...text.format import clock, number
from ..arrays import BLOCK, Bools, Floats, Ints, log_likelihood, ratio, surprise, tails
from ..detector import CERTAIN, SEVERAL, Counts, Track, Watch
from ..shares import bursts, clearly_above, habitual_excess, on_other_days, usual_share
from ..streaks import Runs, failing_streak, has_succeeded_since
from ..timeline import DAY, FINE, HOUR, MINUTE, Timeline

KIND = "failures"
_LOOK_BACK = 6 * HOUR
_RECOVERED = 2.0
"""How much likelier, as a log, the latest events must be at the usual share than at the incident's."""
_LEAST_PATIENCE = 15 * MINUTE
_FEW = 5
_TICKS = 1000
"""Where failures are all that is logged, time stands in for the other events: this many trials a second."""


class _Assumed(NamedTuple):
    share: float
    """With no history."""
    weight: float
    """The trials that it takes to outweigh that."""
    least: float


_OF_EVENTS = _Assumed(share=0.1, weight=5, least=0.001)
_OF_TIME = _Assumed(share=1 / (MINUTE * _TICKS), weight=5 * MINUTE * _TICKS, least=1 / (HOUR * _TICKS))


@dataclass(frozen=True, slots=True)
class Channel:
    """One way in which a source reports failures: a label's values, or the words of its lines."""

    counts: Counts
    name: Callable[[int, int], str]
    """What a row's failures from a bucket on were, such as `status=500, 503`."""
    runs: Runs | None = None
    """Set where each event is the result of a piece of work."""
    filtered: bool = False
    """The trigger's filters keep the successes out."""
    only_displacing: bool = False
    """They matter only when they take the place of good events, as a 401 does when logins break but not in a scan."""


@dataclass(frozen=True, slots=True)
class _Row:
    track: Track
    hits: Floats
    among: Floats
    trials: Floats
    usual: Floats
    past: Bools
    by_time: bool


def failures(watch: Watch, channel: Channel) -> Iterator[Signal]:
    timeline, counts = watch.timeline, channel.counts
    since = watch.since(KIND, counts.tracks)
    recent = timeline.bucket(timeline.end - _LOOK_BACK)
    enough = counts.hits[:, recent:].sum(axis=1) >= SEVERAL
    streaking = _ends_in_failures(timeline, counts) & (channel.runs is not None)
    rows = np.flatnonzero(enough | streaking | np.isfinite(since))
    born = float(timeline.starts[counts.among.any(axis=0).argmax()])
    one_sided = channel.filtered or bool(counts.hits.sum() > 0.9 * counts.among.sum())
    for first in range(0, len(rows), BLOCK):
        block = rows[first : first + BLOCK]
        yield from _judge(watch, channel, block, since[block], streaking[block], born, one_sided)


def _judge(
    watch: Watch, channel: Channel, rows: Ints, since: Floats, streaking: Bools, born: float, one_sided: bool
) -> Iterator[Signal]:
    """`born` is when the source first spoke, and `one_sided` says that it tells of little but failures."""
    timeline, counts = watch.timeline, channel.counts
    hits, among = counts.hits[rows].astype(float), counts.among[rows].astype(float)
    past = _past(timeline, among, since, channel.runs is not None and hits.sum(axis=1) > among.sum(axis=1) / 2)
    recent = timeline.bucket(timeline.end - _LOOK_BACK)
    trials, usual = among.copy(), _usual(timeline, hits, among, past, _OF_EVENTS)
    by_time = (usual > 0.5) | (one_sided and channel.runs is None)
    if by_time.any():
        trials[by_time] = np.maximum(np.where(timeline.starts >= born, timeline.widths * _TICKS, 0), among[by_time])
        usual[by_time] = _usual(timeline, hits[by_time], trials[by_time], past[by_time], _OF_TIME)
    scores = _scores(tails(hits[:, recent:]), tails(trials[:, recent:]), usual[:, None], watch.strictness)
    raised = (scores.max(axis=1) >= CERTAIN * watch.strictness) | np.isfinite(since)

    # A source that has told of nothing but failures for a day is not one that tells of successes.
    may_streak = not one_sided or born > timeline.end - DAY
    for i in np.flatnonzero(raised | streaking).tolist():
        row = _Row(
            counts.tracks[int(rows[i])], hits[i], among[i], trials[i], usual[i : i + 1], past[i], bool(by_time[i])
        )
        lasting, runs = math.isfinite(since[i]), channel.runs
        first = _episode(watch, row, since[i]) if raised[i] else None
        if first is None and runs and (may_streak or runs.scheduled):
            first = failing_streak(watch, row.hits, row.among, runs, int(rows[i]))
            if first is not None and not runs.scheduled and not _beyond_habits(timeline, row)[first]:
                continue
        if first is None:
            continue
        if runs and not row.hits[timeline.window :].any() and has_succeeded_since(row.hits, row.among, first):
            continue
        if channel.only_displacing and not _displaces(timeline, row, first):
            continue
        if (runs and runs.scheduled) or _goes_on(timeline, row.hits, first, lasting):
            began = float(since[i] if lasting else timeline.starts[first])
            yield _signal(timeline, row, first, began, channel.name(int(rows[i]), first))


def _ends_in_failures(timeline: Timeline, counts: Counts) -> Bools:
    last = len(timeline) - 1 - (counts.among[:, ::-1] > 0).argmax(axis=1)
    rows = np.arange(len(last))
    return (3 * counts.hits[rows, last] >= np.maximum(counts.among[rows, last], 1)) & (
        timeline.ends[last] > timeline.end - 2 * DAY
    )


def _past(timeline: Timeline, among: Floats, since: Floats, plainly_broken: Bools | bool) -> Bools:
    """The buckets to learn from. An ongoing incident is kept out, or it would soon look normal."""
    past = timeline.ends <= np.minimum(since, timeline.start)[:, None]
    # An entity that was first seen failing and has gone on so for hours is simply like that.
    settled = (
        (since < timeline.end - _LOOK_BACK) & (among.sum(axis=1, where=past) == 0) & np.logical_not(plainly_broken)
    )
    past[settled] = timeline.ends <= timeline.start
    return past


def _usual(timeline: Timeline, hits: Floats, trials: Floats, past: Bools, assumed: _Assumed) -> Floats:
    return np.maximum(usual_share(timeline, hits, trials, past, assumed.share, assumed.weight), assumed.least)


def _scores(hits: Floats, trials: Floats, usual: Floats, strictness: float) -> Floats:
    counts = (hits >= SEVERAL) & clearly_above(hits / np.maximum(trials, 1), usual, strictness)
    return np.where(counts, surprise(hits, trials, usual), 0)


def _episode(watch: Watch, row: _Row, since: float) -> int | None:
    """The first bucket of the most surprising stretch that reaches the present with no recovery in it."""
    timeline, lasting = watch.timeline, math.isfinite(since)
    first = timeline.bucket(min(since, timeline.end - _LOOK_BACK))
    strictness = watch.strictness / (2 if lasting else 1)
    hits, trials = tails(row.hits[first:]), tails(row.trials[first:])
    scores = _scores(hits, trials, row.usual, strictness)
    later = slice(timeline.last(FINE) - first + 1)
    fits = log_likelihood(hits[later], trials[later], (hits / np.maximum(trials, 1))[:, None], row.usual)
    recovered = np.triu(fits < (-_RECOVERED if lasting else 0)).any(axis=1)
    scores[recovered | (row.hits[first:] == 0) | (scores < CERTAIN * strictness)] = 0
    if scores.any():
        scores *= _beyond_habits(timeline, row)[first:]
    return first + int(scores.argmax()) if scores.any() else None


def _beyond_habits(timeline: Timeline, row: _Row) -> Bools:
    """Whether the failures from each bucket on are more than twice those of a nightly job or an ordinary burst."""
    burst = bursts(row.hits, row.trials, row.usual)
    if not (burst & row.past).any():
        return np.ones(len(timeline), np.bool_)
    excess = np.where(burst, row.hits - row.usual * row.trials, 0)
    known, good = row.past & np.maximum.accumulate(row.among > 0), (row.among - row.hits) / timeline.widths
    busier = np.fmax(ratio(good, on_other_days(timeline, good, known)), 1)
    routine = on_other_days(timeline, excess, known) * busier
    allowed = np.maximum.accumulate(np.where(row.hits > 0, routine, 0)[::-1])[::-1]
    allowed = np.maximum(allowed, habitual_excess(timeline, excess * row.past, row.past & (row.among > 0)))
    return tails(row.hits - row.usual * row.trials) > 2 * allowed


def _goes_on(timeline: Timeline, hits: Floats, first: int, lasting: bool) -> bool:
    """A signal begins with failures in the window, and outlasts its last by a few of the pauses between them."""
    now, earlier = hits[timeline.window :].sum(), first + np.flatnonzero(hits[first : timeline.window])
    if now >= SEVERAL or not len(earlier):
        return bool(now)
    last = timeline.ends[earlier[-1]]
    patience = max(_LEAST_PATIENCE, 3 * (last - timeline.starts[first]) / hits[earlier].sum())
    if lasting:
        return bool(now or timeline.end - last < patience)
    # A stray failure long after a burst does not bring the burst back.
    return bool(now and (timeline.start - last < patience or hits[earlier].sum() < SEVERAL))


def _displaces(timeline: Timeline, row: _Row, first: int) -> bool:
    good, before = row.among - row.hits, slice(timeline.bucket(timeline.starts[first] - HOUR), first)
    expected = good[before].sum() / max(timeline.widths[before].sum(), 1) * timeline.widths[first:].sum()
    return good[first:].sum() < min(expected / 2, expected - 5 * math.sqrt(expected))


def _signal(timeline: Timeline, row: _Row, first: int, since: float, what: str) -> Signal:
    failed, among, usual = row.hits[first:].sum(), row.among[first:].sum(), float(row.usual[0])
    known = bool(row.among[:first].any())
    latest = max(first, timeline.last(10 * MINUTE))
    # The first bucket may have begun healthy, and a few events more must not read as a multiple.
    whole = slice(max(latest, first + 1), None)
    rate = (row.hits[whole].sum() + _FEW) / seconds * MINUTE if (seconds := timeline.widths[whole].sum()) else 0.0
    if row.by_time and known:
        hourly, usual = failed / timeline.widths[first:].sum() * HOUR, usual * _TICKS * HOUR
        text = f"{failed:,.0f} failures ({what}) since {clock(timeline.starts[first])}: {number(hourly)} an hour"
        text += f", usually {number(usual)}"
        severity = min(math.sqrt(hourly / usual) + 1, 10)
        chart = timeline.chart("failures an hour", row.hits / timeline.widths * HOUR, since, 0, usual)
        return row.track.signal(KIND, text, severity, since, chart, rate=float(rate))
    share = max(failed / among, row.hits[latest:].sum() / max(row.among[latest:].sum(), 10))
    text = f"{failed:,.0f} of {among:,.0f} failed ({what}) since {clock(timeline.starts[first])}"
    text += f": {number(100 * failed / among)}%" + _rise(row.hits[first:], row.among[first:])
    before = 100 * row.hits[:first].sum(where=row.past[:first]) / max(row.among[:first].sum(where=row.past[:first]), 1)
    usual = min(100 * usual, before)
    text += f", usually {number(usual)}%" if known else ", with no history before that"
    chart = timeline.chart(
        "% failed", 100 * ratio(row.hits, row.among), since, *((0, usual) if known else (None, None))
    )
    return row.track.signal(KIND, text, max(10 * math.sqrt(share), 1), since, chart, rate=float(rate))


def _rise(hits: Floats, among: Floats) -> str:
    """Names a ramp: each third of the stretch failed more than the one before."""
    if len(hits) < 6:
        return ""
    thirds: Sequence[int] = [0, len(hits) // 3, 2 * len(hits) // 3]
    early, middle, late = 100 * ratio(np.add.reduceat(hits, thirds), np.add.reduceat(among, thirds))
    return f" and rising, from {number(early)}% to {number(late)}%" if 1.5 * early < 1.2 * middle < late else ""
