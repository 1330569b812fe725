"""One entity's failures in one source: which are unusual, when they began, and whether they are over."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...catalog.durations import DAY, HOUR, MINUTE
from ..detect.arrays import Bools, Floats, Ints
from ..evidence.read import Shape, Shapes
from ..evidence.scope import Scope
from ..model.event import Event
from ..store.query.selection import Selection
from ..text.cause_words import reports_change, reports_success
from ..text.failure_words import is_change

LEAD = 10 * MINUTE
"""Trouble may have begun this long before a signal says."""
MOST_EVENTS = 2_000_000
"""Of one entity in one source, the newest this many are read."""
_LOOK_BACK = 2 * HOUR
_LONGEST_SCAN = 2 * DAY
_HISTORY = 7 * DAY
_ONE_CHANGE = 5 * MINUTE
_MOST_FAILURES = 12
_LEAST_SHARE = 0.001
_MISSED_FAILURES = 5
"""It is over once it would have failed this many more times, had it gone on."""
_RUN_PAUSE = 5
"""Seconds between events that are the outcomes of runs rather than of requests."""


@dataclass(frozen=True, slots=True)
class Failure:
    shape: Shape
    count: int
    first: Event
    is_new: bool


@dataclass(frozen=True, slots=True)
class Episode:
    source: str
    failures: list[Failure]
    """Most frequent first."""
    first: Event
    last: Event
    count: int
    among: int
    is_whole: bool
    """False where there were too many events to read back to its start."""
    is_unusual: bool
    usual: float | None
    """The share of events that failed in these ways before; None with no events before."""
    recovery: Event | None
    """The latest healthy event, where healthy events prove that it is over."""
    last_success: Event | None
    """Before it began."""


class Record:
    """An entity's events in one source, from a while before `since` until `now`."""

    def __init__(self, scope: Scope, selection: Selection, since: float, now: float) -> None:
        self._scope, self._selection, self._now = scope, selection, now
        (self.source,) = selection.sources
        self._since = max(since - LEAD, now - _LONGEST_SCAN)
        self._shapes = Shapes(scope.vocabulary)
        parts: list[tuple[Floats, Ints]] = [(np.empty(0), np.empty(0, np.int32))]
        self._start, count = self._since - _LOOK_BACK, 0
        for frame in scope.events.scan(selection, self._start, now, newest_first=True):
            if count >= MOST_EVENTS:
                self._start = float(frame.times[-1])
                break
            parts.append((frame.times, self._shapes.of(frame)))
            count += len(frame)
        times, numbers = map(np.concatenate, zip(*reversed(parts), strict=True))
        order = times.argsort(kind="stable")[(times < self._start).sum() :]
        self.times, self._numbers = times[order], numbers[order]
        self.shapes = self._shapes.all

    def event(self, row: int) -> Event:
        at = float(self.times[row])
        for frame in self._scope.events.scan(self._selection, at, at + 1e-6):
            if len(rows := np.flatnonzero(self._shapes.of(frame) == self._numbers[row])):
                return frame.event(int(rows[0]))
        raise LookupError(f"an event of {self.source} expired while it was being read")

    def rows_of(self, shapes: list[bool]) -> Bools:
        return np.array(shapes, bool)[self._numbers]

    def changes(self, start: float, end: float) -> list[int]:
        rows = self.rows_of([reports_change(self.source, shape.template) for shape in self.shapes])
        return np.flatnonzero(rows & (self.times >= start) & (self.times <= end)).tolist()

    def changes_a_second(self, before: float) -> float:
        """Over the day before. The several events of one change come together, and count once."""
        end = (before - _ONE_CHANGE) // _ONE_CHANGE * _ONE_CHANGE

        def keep(kind: str, _: str, template: str) -> bool:
            return kind == "events" or reports_change(self.source, template)

        edges = np.arange(end - DAY, end + 1, _ONE_CHANGE).tolist()
        grid = self._scope.events.grid(self._selection, edges, ["events", "template"], keep)
        changed = grid.count[[series.kind == "template" for series in grid.series]].any(axis=0)
        return float(changed.sum() / max(before - edges[int(grid.count.any(axis=0).argmax())], HOUR))

    def episode(self, *, is_symptom: bool) -> Episode | None:
        """With `is_symptom`, failures here raised the alarm, so they count even where they are no more than usual."""
        lately = np.bincount(self._numbers[self.times >= self._since], minlength=len(self.shapes))
        failing = [number for number, shape in enumerate(self.shapes) if shape.failing and lately[number]]
        if not failing:
            return None
        due = self._due(failing, int(lately.sum()))
        risen = [n for n in failing if lately[n] >= 2 * due[n] and lately[n] > due[n] + 3 * math.sqrt(due[n])]
        if not (unusual := set(risen or (failing if is_symptom else ()))):
            return None
        hits = self.rows_of([number in unusual for number in range(len(self.shapes))])
        usual = max(sum(due[number] for number in unusual) / lately.sum(), _LEAST_SHARE)
        first, last = self._stretch(hits, usual)
        rows = first + np.flatnonzero(hits[first : last + 1])
        found = np.unique(self._numbers[rows], return_index=True, return_counts=True)
        ranked: list[list[int]] = sorted(np.column_stack(found).tolist(), key=lambda one: -one[2])
        failures = [
            Failure(self.shapes[number], count, self.event(int(rows[place])), self._is_new(number))
            for number, place, count in ranked[:_MOST_FAILURES]
        ]
        healthy = ~self.rows_of([shape.failing for shape in self.shapes])
        before = [self.event(row) for row in np.flatnonzero(healthy[:first])[-1:]]
        seen, past = sum(self._seen_before(self.shapes[number]) for number in unusual), self._past["", ""]
        episode = Episode(
            source=self.source,
            failures=failures,
            first=self.event(first),
            last=self.event(last),
            count=len(rows),
            among=last + 1 - first,
            is_whole=self._start <= self._since,
            is_unusual=bool(risen),
            usual=min(seen / past, 1) if past else None,
            recovery=None,
            last_success=next(filter(_is_success, before), None),
        )
        return replace(episode, recovery=self._recovery(episode, hits, healthy, last, usual))

    @cached_property
    def _past(self) -> Counter[tuple[str, str]]:
        """The week before: counts by ("", template) and by (label, failing value); all events under ("", "")."""
        templates, marks = {s.template for s in self.shapes if s.failing}, {m for s in self.shapes for m in s.marks}

        def keep(kind: str, name: str, value: str) -> bool:
            return kind == "events" or (value in templates if kind == "template" else (name, value) in marks)

        edges = [(self._since - _HISTORY) // HOUR * HOUR, self._since]
        grid = self._scope.events.grid(self._selection, edges, ["events", "label", "template"], keep)
        past: Counter[tuple[str, str]] = Counter()
        for series, count in zip(grid.series, grid.count[:, 0].tolist(), strict=True):
            past[series.name, series.value] += count
        return past

    def _seen_before(self, shape: Shape) -> int:
        return min(self._past[key] for key in (("", shape.template), *shape.marks))

    def _is_new(self, number: int) -> bool:
        return self._past["", ""] > 0 and not self._seen_before(self.shapes[number])

    def _due(self, failing: list[int], among: int) -> dict[int, float]:
        """How many of each failing shape the past would lead one to expect."""
        seen, past = {number: self._seen_before(self.shapes[number]) for number in failing}, self._past["", ""]
        if 2 * sum(seen.values()) <= past:
            return {number: count / max(past, 1) * among for number, count in seen.items()}
        # Where failures are most of what is logged, their share says nothing and their pace must.
        earlier = np.bincount(self._numbers[self.times < self._since], minlength=len(self.shapes))
        longer = (self._now - self._since) / max(self._since - self._start, MINUTE)
        return {number: float(earlier[number] * longer) for number in failing}

    def _stretch(self, hits: Bools, usual: float) -> tuple[int, int]:
        """The first and last row of the run of events that is least like the usual share of failures."""
        start = int(self.times.searchsorted(self._since))
        rows = start + np.flatnonzero(hits[start:])
        share = min(len(rows) / (rows[-1] + 1 - rows[0]), 0.9)
        if share <= 2 * usual:
            return int(rows[0]), int(rows[-1])
        gains = np.where(hits, math.log(share / usual), math.log((1 - share) / (1 - usual)))
        totals = np.concatenate(([0], gains.cumsum()))
        last = start + int((totals - np.minimum.accumulate(totals))[start + 1 :].argmax())
        return int(totals[: last + 1].argmin()), last

    def _recovery(self, episode: Episode, hits: Bools, healthy: Bools, last: int, usual: float) -> Event | None:
        after = len(hits) - last - 1
        relapses, share = int(hits[last + 1 :].sum()), episode.count / episode.among
        allowed = max(usual, min(share / 20, 0.01)) * after
        if not after or not healthy[-1] or relapses > allowed + 2 * math.sqrt(allowed):
            return None
        latest, quiet = self.event(len(hits) - 1), self.times[-1] - episode.last.at
        pause = (episode.last.at - episode.first.at) / max(episode.count - 1, 1)
        if not relapses and share >= 0.8 and quiet / after >= _RUN_PAUSE and self._all_succeeded(episode, last):
            return latest
        # A restart follows every crash, and events that stopped coming prove nothing.
        is_restart = any(is_change(*pair) for pair in (*latest.labels.items(), ("text", latest.text)))
        has_stopped = self._now - latest.at > max(LEAD, 5 * quiet / after)
        is_enough = after * share >= _MISSED_FAILURES and quiet >= max(3 * pause, MINUTE)
        return latest if is_enough and not has_stopped and not (is_restart and quiet < LEAD) else None

    def _all_succeeded(self, episode: Episode, last: int) -> bool:
        """Whether each piece of work that failed has since reported success; one alert does not resolve another."""
        later = [self.event(row) for row in range(max(last + 1, len(self.times) - 20), len(self.times))]
        done = [_work(event) for event in later if _is_success(event)]
        return all(_work(event) in done for event in (episode.last, *(one.first for one in episode.failures)))


def _is_success(event: Event) -> bool:
    return any(reports_success(*pair) for pair in event.labels.items())


def _work(event: Event) -> list[str | None]:
    return [event.labels.get(name) for name in ("alertname", "environment", "workflow", "job", "instance")]
