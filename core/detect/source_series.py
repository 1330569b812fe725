"""Runs every detector that needs history over one source, for one window."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ...catalog.sources import WHOLE_SOURCE
from ..model.entity import Entity
from ..model.signal import Signal
from ..text.escaping import one_line
from .arrays import Floats
from .detector import SEVERAL, Counts, Readings, Track, Watch
from .detectors import crash_loop as loops
from .detectors import failure_rate as failing
from .detectors import new_error as messages
from .detectors import no_data as silence
from .detectors.alert import firing
from .detectors.capacity import filling
from .detectors.out_of_range import out_of_range
from .history import History
from .layout import LINES, Group, Layout, Measurements
from .plain_lines import PlainLines
from .streaks import Runs
from .timeline import HOUR
from .widespread import widespread

_ALERTS = ("alertmanager", "prometheus_alerts")
_SPEAK_ONLY_OF_CHANGES = (*_ALERTS, "github", "kubernetes", "findings")
_SCHEDULED = ("prefect",)
_RESTART_BUCKETS = 4
"""A rollout starts many processes within minutes; a loop goes on starting them."""


@dataclass(frozen=True)
class SourceSurvey:
    watch: Watch
    history: History
    numbers: History
    plain_lines: PlainLines
    layout: Layout
    connector: str
    filtered: Collection[str]
    """The labels on which the trigger's filters keep only failures."""

    def faults(self) -> Iterator[Signal]:
        """One signal for each entity that fails: the most telling of the ways in which it shows."""
        if self.connector in _ALERTS:
            yield from self._alerts()
            return
        loops_found, new_errors = list(self._crash_loops()), _worst_first(self._new_errors())
        by_label: list[Signal] = []
        by_lines: list[Signal] = []
        for label, channel in self._channels():
            found = list(failing.failures(self.watch, channel))
            if channel.counts.tracks is self.layout.entities:
                found += widespread(self.watch, channel, self._whole, [*found, *loops_found])
            (by_lines if label == LINES else by_label).extend(found)
        candidates = [s for found in (loops_found, by_label, new_errors, by_lines) for s in _worst_first(found)]
        chosen: dict[Entity, Signal] = {}
        # An incident keeps the name it was given, since a signal under a new name wakes the agent again.
        for signal in sorted(candidates, key=lambda signal: (signal.kind != loops.KIND, not self._is_ongoing(signal))):
            chosen.setdefault(signal.entity, signal)
        telling = {signal.entity: signal.subject for signal in new_errors[::-1] if messages.says_much(signal.subject)}
        for entity, signal in chosen.items():
            adds = entity in telling and signal.kind != messages.KIND and telling[entity][:40] not in signal.text
            yield replace(signal, text=f"{signal.text}; {messages.mention(telling[entity])}") if adds else signal

    def measurements(self) -> Iterator[Signal]:
        # The connector of scheduled runs compares their durations itself, and reports a slow one as a state.
        if self.connector in _SCHEDULED:
            return
        for judged_by, detect in (("limit", filling), ("range", out_of_range)):
            for block in self.layout.measured.get(judged_by, Measurements()).in_blocks():
                yield from detect(self.watch, self._readings(block), block.gauges)

    def absences(self, lags: Mapping[Entity, float]) -> list[Signal]:
        if self.connector in _SPEAK_ONLY_OF_CHANGES or self.filtered:
            return []
        watch, timeline = self.watch, self.watch.timeline
        # When what an entity sends is largely failures, its silence is good news.
        failed = [self._sum(group).sum(axis=1) for group in self.layout.with_role("failing").values()]
        rows = np.flatnonzero(np.max([*failed, np.zeros(len(self._events))], axis=0) <= self._events.sum(axis=1) / 3)
        tracks, events = [self.layout.entities[row] for row in rows.tolist()], self._events[rows]
        if not tracks:
            return []
        late = np.array([lags.get(track.entity, 0.0) for track in tracks])
        total, always = events.sum(axis=0, keepdims=True), np.ones(len(timeline), np.bool_)
        whole = ([self._whole], total, always, late.max(keepdims=True))
        if silent := list(silence.silences(watch, *whole, whole_source=True)):
            return silent
        each = (tracks, events, silence.heard_buckets(timeline, total[0]), late)
        drops = list(silence.drops(watch, *each))
        if len(drops) >= max(SEVERAL, len(tracks) / 2) or watch.ongoing(silence.DROP, self._whole):
            drops = list(silence.drops(watch, *whole))
        return [*silence.silences(watch, *each), *drops]

    @cached_property
    def _events(self) -> Floats:
        return self._sum(self.layout.events)

    @cached_property
    def _labelled_failures(self) -> Floats:
        """By whichever label tells of the most, since one event may carry several."""
        most = np.zeros_like(self._events)
        for label, group in self.layout.with_role("failing").items():
            if label != LINES:
                np.maximum(most, self._sum(group), out=most)
        return most

    @property
    def _whole(self) -> Track:
        return Track(Entity(WHOLE_SOURCE, self.layout.source), self.layout.source)

    def _is_ongoing(self, signal: Signal) -> bool:
        return self.watch.ongoing(signal.kind, Track(signal.entity, signal.source, signal.subject)) is not None

    def _sum(self, group: Group) -> Floats:
        return group.summed(self.history.count, len(self.layout.entities))

    def _alerts(self) -> Iterator[Signal]:
        for label, group in self.layout.with_role("failing").items():
            if results := self.layout.groups.get(("result", label)):
                yield from firing(self.watch, Counts(self.layout.entities, self._sum(group), self._sum(results)))

    def _channels(self) -> Iterator[tuple[str, failing.Channel]]:
        scheduled = self.connector in _SCHEDULED
        for role, label in self.layout.groups:
            group, results = self.layout.groups[role, label], self.layout.groups.get(("result", label))
            # A run's own state is the verdict; the errors that it logs on the way may have been handled.
            if role not in ("failing", "refused") or (scheduled and not results):
                continue
            hits = self._sum(group)
            counts = Counts(
                self.layout.entities, hits, np.maximum(self._sum(results) if results else self._events, hits)
            )
            filtered = bool(self.filtered) if label == LINES else label in self.filtered
            stuck = self.layout.groups.get(("stuck", label))
            runs = (
                Runs(scheduled, self._sum(stuck) if stuck else None)
                if results and role == "failing" and not filtered
                else None
            )
            yield label, failing.Channel(counts, partial(self._name, group), runs, filtered, role == "refused")
        if probes := self.layout.measured.get("probe"):
            readings = self._readings(probes)
            counts = Counts(probes.tracks, (readings.count - readings.total).clip(0, readings.count), readings.count)
            yield "probes", failing.Channel(counts, lambda row, _: f"down: {probes.tracks[row].subject}=0", Runs(False))
        if totals := self.layout.measured.get("failures"):
            added = self._readings(totals).increases()
            counts = Counts(totals.tracks, added, added)
            yield "totals", failing.Channel(counts, lambda row, _: totals.tracks[row].subject, filtered=True)

    def _name(self, group: Group, owner: int, first: int) -> str:
        rows = group.by_owner[owner]
        counts = self.history.count[rows, first:].sum(axis=1)
        order: list[int] = np.argsort(-counts, kind="stable")[:3].tolist()
        top = [self.layout.series[rows[i]] for i in order if counts[i]]
        if top[0].name == LINES:
            return f'mostly "{one_line(top[0].value, 100)}"'
        return one_line(f"{top[0].name}={', '.join(sorted(series.value for series in top))}", 100)

    def _each_series(self, group: Group, within: float) -> Counts:
        """The group's series that have had events lately."""
        lately = self.history.count[group.rows, self.watch.timeline.last(within) :].any(axis=1)
        rows, owners = np.array(group.rows)[lately], np.array(group.owners)[lately]
        return Counts(self.layout.tracks(rows.tolist()), self.history.count[rows].astype(float), self._events[owners])

    def _new_errors(self) -> Iterator[Signal]:
        if self.connector in _SCHEDULED:
            return
        if lines := self.layout.groups.get(("failing", LINES)):
            yield from messages.new_errors(self.watch, self._each_series(lines, HOUR))
        yield from self.plain_lines.new_errors(self.watch, self.layout, self._labelled_failures, self._events)

    def _crash_loops(self) -> Iterator[Signal]:
        if self.connector in _SCHEDULED:
            return
        for group in self.layout.with_role("crash").values():
            yield from loops.crash_loops(
                self.watch, self._each_series(group, HOUR), declared=self.connector == "kubernetes"
            )
        if totals := self.layout.measured.get("restarts"):
            readings = self._readings(totals)
            yield from loops.crash_loops(self.watch, Counts(totals.tracks, readings.increases(), readings.count))
        rollouts = self.layout.with_role("rollout").values()
        for group in self.layout.with_role("start").values():
            starts = self._each_series(group, HOUR)
            if starts.tracks and rollouts:
                replaced = np.max([self._sum(rollout) for rollout in rollouts], axis=0)
                # A process that is killed for failing its health checks is not being replaced on purpose.
                replaced = (replaced - self._labelled_failures).clip(0)
                starts.hits[:] -= replaced[[self.layout.owners[track.entity] for track in starts.tracks]]
                starts.hits.clip(0, out=starts.hits)
            yield from loops.crash_loops(self.watch, starts, spread=_RESTART_BUCKETS)

    def _readings(self, chosen: Measurements) -> Readings:
        total, low, high = (values[chosen.rows].astype(float) for values in self.numbers.values)
        return Readings(chosen.tracks, self.numbers.count[chosen.rows].astype(float), total, low, high)


def _worst_first(signals: Iterable[Signal]) -> list[Signal]:
    return sorted(signals, key=lambda signal: -signal.severity)
