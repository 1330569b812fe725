"""Finds the signals in a run of windows. It only reads, so it runs outside the deciding transaction."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ...catalog.agents import Agent
from ...catalog.durations import MINUTE
from ...catalog.sources import FINDINGS, WHOLE_SOURCE
from ...catalog.triggers import Threshold, Trigger
from ..detect.detectors.threshold import crossings
from ..detect.engine import Surveyor
from ..model.entity import Entity
from ..model.signal import Signal
from ..store.query.selection import selection_of
from ..store.tables.runs import Presence, read_session
from ..text.format import clock
from .project import Project
from .records import load_signal
from .signal_state import UNREACHABLE, tracked_for

UNREACHABLE_AFTER = 5 * MINUTE
"""One failed pull is a blip: the cursor stays, and the next one catches up."""
UNREACHABLE_SEVERITY = 10.0
ABSENCES = ("silence", "drop")


@dataclass
class Lookout:
    project: Project
    still: bool = False
    """No events arrive while it lives, as in a replay, so history can be kept from tick to tick."""
    _surveyors: dict[tuple[str, str], Surveyor] = field(default_factory=dict[tuple[str, str], Surveyor])

    def sightings(
        self,
        trigger: Trigger,
        agent: Agent,
        ends: Sequence[float],
        unreachable: Mapping[str, str],
        now: float,
        resumed_at: float,
    ) -> Iterator[tuple[float, Signal]]:
        """Each signal with the end of its window. `unreachable` maps a source that could not be pulled to why."""
        events, condition = self.project.events, trigger.condition
        paused = {source.name for source in self.project.catalog.sources if source.paused}
        blind = paused.union(unreachable)
        if isinstance(condition, Threshold):
            for end in ends:
                # Missing events could fake a low count or sum, but never a high one.
                found = crossings(events, trigger, condition, end, resumed_at)
                doubtful = blind if condition.holds(0) else paused
                yield from ((end, signal) for signal in found if signal.source not in doubtful)
        else:
            surveyor, ongoing = self._surveyor(trigger, agent), self._ongoing(trigger, agent)
            lags = {} if self.still else events.lags(selection_of(trigger), now)
            for end in ends:
                ongoing = [signal for signal in ongoing if signal.since < end]
                start = max(end - trigger.step, resumed_at // MINUTE * MINUTE)
                ongoing = surveyor.survey(start, end, blind=blind, ongoing=ongoing, lags=lags).signals
                unfinished = end > now + MINUTE  # a manual tick may look at a window that is not over
                yield from ((end, signal) for signal in ongoing if not (unfinished and signal.kind in ABSENCES))
        for source, error in unreachable.items():
            since = events.states.get(source).error_since or now
            if now - since >= UNREACHABLE_AFTER:
                text = f"cannot be reached since {clock(since)}, so its events are not judged yet: {error}"
                whole = Entity(WHOLE_SOURCE, source)
                yield ends[-1], Signal(whole, UNREACHABLE, "", source, text, UNREACHABLE_SEVERITY, since)

    def _surveyor(self, trigger: Trigger, agent: Agent) -> Surveyor:
        key = (trigger.name, agent.name)
        if key not in self._surveyors or not self.still or FINDINGS in trigger.sources:
            self._surveyors[key] = Surveyor(self.project.events, self.project.catalog, trigger, agent.params)
        return self._surveyors[key]

    def _ongoing(self, trigger: Trigger, agent: Agent) -> Sequence[Signal]:
        with read_session(self.project.db) as session:
            rows = tracked_for(session, trigger, agent)
        return [
            load_signal(row.signal)
            for row in rows
            if row.presence is not Presence.OVER and row.signal["kind"] != UNREACHABLE
        ]
