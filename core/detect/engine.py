"""Finds the signals of a trigger's window."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from types import MappingProxyType

from ...catalog.agents import Params
from ...catalog.schema import Catalog
from ...catalog.triggers import Filter, Schedule, Trigger
from ..model.entity import Entity
from ..model.signal import Signal
from ..store.events.store import EventStore
from ..store.query.grid import CROWDED
from ..store.query.selection import selection_of, wanted_values
from ..text.failure_words import Vocabulary, tells_result
from .arrays import Floats
from .detector import Track, Watch
from .detectors import crash_loop as loops
from .detectors import failure_rate as failing
from .detectors import new_error as messages
from .detectors.surge import surges
from .history import History
from .layout import Layout, Roles
from .plain_lines import PlainLines
from .source_series import SourceSurvey
from .timeline import HOUR, Timeline

_STRICTNESS = {"low": 2.0, "normal": 1.0, "high": 0.5}
_EXPLAIN_SURGES = (failing.KIND, loops.KIND, messages.KIND)


@dataclass(frozen=True, slots=True)
class Survey:
    signals: list[Signal]
    """Worst first."""


class Surveyor:
    """Serves consecutive windows quickly by remembering what it read, so it must not outlive an arrival of events."""

    def __init__(self, events: EventStore, catalog: Catalog, trigger: Trigger, params: Params) -> None:
        self._events, self._params, self._selection = events, params, selection_of(trigger)
        self._summary_by = trigger.condition.summary_by if isinstance(trigger.condition, Schedule) else []
        sources = {source.name: source for source in catalog.sources}
        self._connectors = {
            name: sources[name].connector if name in sources else name
            for name in trigger.sources
            if name not in sources or not sources[name].paused
        }
        self._roles = Roles(Vocabulary(params.failure_values, params.ok_values))
        self._numbers = History(events, self._selection, ("number",), self._roles.matters)
        self._history = History(events, self._selection, ("events", "label", "template"), self._roles.matters)
        self._plain_lines = PlainLines(events, self._selection, self._roles)
        self._layouts: dict[str, Layout] = {}
        self._filtered = {rule.field for rule in trigger.filters if self._keeps_only_failures(rule)}

    def survey(
        self,
        start: float,
        end: float,
        *,
        blind: Collection[str] = (),
        ongoing: Collection[Signal] = (),
        lags: Mapping[Entity, float] = MappingProxyType({}),
    ) -> Survey:
        """`blind` names sources that could not be read, and `ongoing` holds the signals of the window before."""
        found: dict[tuple[Entity, str, str], Signal] = {}
        # A long window is judged an hour at a time, so that a short incident is not lost in it.
        for part in pairwise([start, *_hours_within(start, end), end]):
            ongoing = self._against_history(Timeline(*part), blind, ongoing, lags)
            for signal in ongoing:
                identity = (signal.entity, signal.kind, signal.subject)
                if identity not in found or signal.severity >= found[identity].severity:
                    found[identity] = signal
        # A signal with history behind it says more than a surge of the same entity's events.
        explained = {(signal.entity, signal.source) for signal in found.values() if signal.kind in _EXPLAIN_SURGES}
        for signal in self._surges(start, end):
            if (signal.entity, signal.source) not in explained and signal.source in self._connectors:
                found.setdefault((signal.entity, signal.kind, signal.subject), signal)
        return Survey(sorted(found.values(), key=lambda s: (-s.severity, s.entity, s.kind, s.subject)))

    def _against_history(
        self, timeline: Timeline, blind: Collection[str], ongoing: Collection[Signal], lags: Mapping[Entity, float]
    ) -> list[Signal]:
        for history in (self._numbers, self._history):
            history.move_to(timeline.edges.tolist())
        watch = Watch(timeline, ongoing, _STRICTNESS[self._params.sensitivity])
        # What cannot be seen has not recovered.
        signals = [signal for signal in ongoing if signal.source in blind and signal.chart]
        for name, connector in self._connectors.items():
            layout = self._layout(name)
            if layout.entities:
                source = SourceSurvey(
                    watch, self._history, self._numbers, self._plain_lines, layout, connector, self._filtered
                )
                signals += [*source.faults(), *source.measurements(), *([] if name in blind else source.absences(lags))]
        return signals

    def _layout(self, source: str) -> Layout:
        known, series, numbers = self._layouts.get(source), self._history.series, self._numbers.series
        if not known or known.series is not series or known.numbers is not numbers:
            self._layouts[source] = Layout(source, series, numbers, self._roles, self._params.limits)
        return self._layouts[source]

    def _surges(self, start: float, end: float) -> list[Signal]:
        def counted(kind: str, name: str, value: str) -> bool:
            if kind == "events" or value == CROWDED:
                return kind == "events"
            return name in self._summary_by or tells_result(name) or "failing" in self._roles.of(kind, name, value)

        def read(edges: list[float]) -> tuple[list[Track], Floats]:
            grid = self._events.grid(self._selection, edges, ("events", "label"), keep=counted)
            tracks = [Track(s.entity, s.source, f"{s.name}={s.value}" if s.name else "") for s in grid.series]
            return tracks, grid.count.astype(float)

        return list(surges(read, start, end, self._params.min_ratio, self._params.min_increase))

    def _keeps_only_failures(self, rule: Filter) -> bool:
        kind, name = ("template", "") if rule.field == "text" else ("label", rule.field)
        values = [f"{float(str(rule.value)) + 1:.0f}"] if rule.op == "gt" else wanted_values(rule)
        if rule.op == "neq":
            return tells_result(name) and "failing" not in self._roles.of(kind, name, values[0])
        return rule.op not in ("lt", "lte") and all("failing" in self._roles.of(kind, name, v) for v in values)


def _hours_within(start: float, end: float) -> range:
    return range(int(start // HOUR + 1) * HOUR, math.ceil(end), HOUR) if end - start > HOUR else range(0)
