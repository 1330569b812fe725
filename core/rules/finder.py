"""Finds the signals of a tick's windows. It only reads, so it runs before the transaction that decides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...catalog.agents import Agent
from ...catalog.durations import MINUTE
from ...catalog.sources import FINDINGS
from ...catalog.triggers import Schedule, Trigger
from ..detect.detector import Symptom
from ..detect.detectors import symptom_of
from ..detect.detectors.threshold import THRESHOLD
from ..detect.engine import Engine
from ..detect.window import Visibility
from ..model.signal import Signal
from ..store.query.selection import selection_of
from ..store.tables.runs import Presence, read_session
from .project import Project
from .records import load_signal
from .signal_state import identity, tracked_for


@dataclass(frozen=True)
class Found:
    signals: list[tuple[float, Signal]]
    """Each with the end of its window."""
    recovered: set[str]
    """The identities of the signals that their detectors say are over."""


@dataclass
class SignalFinder:
    project: Project
    still: bool = False
    """No events arrive while it lives, as in a replay, so history can be kept from tick to tick."""
    _engines: dict[tuple[str, str], Engine] = field(default_factory=dict[tuple[str, str], Engine])

    def find(
        self,
        trigger: Trigger,
        agent: Agent,
        ends: Sequence[float],
        unreachable: Mapping[str, str],
        now: float,
        resumed_at: float,
    ) -> Found:
        engine, is_schedule = self._engine(trigger, agent), isinstance(trigger.condition, Schedule)
        lags = self.project.events.lags(selection_of(trigger), now) if is_schedule and not self.still else {}
        visibility, found = Visibility(unreachable, lags, resumed_at), list[tuple[float, Signal]]()
        with read_session(self.project.db) as session:
            rows = [row for row in tracked_for(session, trigger, agent) if row.presence is not Presence.OVER]
        known = {row.id: load_signal(row.signal) for row in rows}
        ongoing = [known[row.id] for row in rows if row.presence is Presence.ACTIVE]
        starts = [max(end - trigger.step, resumed_at // MINUTE * MINUTE) for end in ends]
        for start, end in zip(starts, ends, strict=True):
            ongoing = engine.signals(start, end, [signal for signal in ongoing if signal.since < end], visibility)
            has_ended = end <= now + MINUTE  # a manual tick may look at a window that is not over yet
            found += [(end, signal) for signal in ongoing if has_ended or symptom_of(signal) is not Symptom.ABSENCE]
        self.project.events.report_folding(now)
        latest = {identity(signal): signal for signal in (*known.values(), *(signal for _, signal in found))}
        gone = [latest[each] for each in latest.keys() - set(map(identity, ongoing)) if latest[each].kind != THRESHOLD]
        return Found(
            found, set(map(identity, engine.recovered(gone, starts[-1], ends[-1], visibility) if gone else ()))
        )

    def _engine(self, trigger: Trigger, agent: Agent) -> Engine:
        key = (trigger.name, agent.name)
        if key not in self._engines or not self.still or FINDINGS in trigger.sources:
            self._engines[key] = Engine(self.project.events, self.project.catalog, trigger, agent.params)
        return self._engines[key]
