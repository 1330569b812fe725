"""Turns an agent's unreviewed signals into runs: one for a schedule's tick, one per entity for a threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlmodel import Session, select

from ...catalog.agents import Agent
from ...catalog.durations import DAY
from ...catalog.sources import FINDINGS
from ...catalog.triggers import Threshold, Trigger
from ..model.entity import Entity
from ..store.tables.runs import Run, TrackedSignal
from ..text.format import clock, counted
from .admission import admit, new_run, spent_limit
from .project import Project
from .records import dump_signal, entity_of
from .runs.lineage import inherit_from_findings
from .signal_state import as_offered, worst_first
from .silences import in_force, record_hidden
from .trouble import leave_unreviewed
from .watermarks import window_length

MOST_SIGNALS_OFFERED = 100
MOST_THRESHOLD_RUNS = 100
"""In one tick. The rest stay unreviewed for the next, worst first."""


@dataclass(frozen=True)
class Offer:
    session: Session
    project: Project
    trigger: Trigger
    agent: Agent
    at: float
    now: float
    shared: Mapping[str, object]
    """Fields that every run of this tick has."""

    def make(self, rows: list[TrackedSignal], start: float, late: Sequence[float]) -> list[Run]:
        """`start` is that of the oldest window that this tick judges first; `late` are ends of those judged again."""
        silenced = self._hide_silenced(rows)
        ready = worst_first(self._ready([row for row in rows if entity_of(row) not in silenced]))
        if isinstance(self.trigger.condition, Threshold):
            by_entity: dict[Entity, list[TrackedSignal]] = {}
            for row in ready:
                by_entity.setdefault(entity_of(row), []).append(row)
            groups = list(by_entity.items())[:MOST_THRESHOLD_RUNS]
            return [
                self._wake(self._for_entity(entity, group), group[:MOST_SIGNALS_OFFERED]) for entity, group in groups
            ]

        run = self._run("schedule", start=self.at - self.trigger.step, at=self.at)
        run.results = [*run.results, *(f"{entity} is silenced" for entity in sorted(silenced))]
        if self.agent.wakes_always:
            # Only its prompt knows what it looks for, so it must see every window, not just every signal.
            run.start = start if run.woken_by == "manual" else self._unseen_from(start)
            run.results += (
                [f"late events arrived for the time from {clock(late[0] - self.trigger.step)}"] if late else []
            )
        if ready or self.agent.wakes_always:
            return [self._wake(run, ready[:MOST_SIGNALS_OFFERED])]
        run.status, run.outcome, run.finished_at = "ok", "no_op", self.now
        run.reason = _why_quiet(rows, run.results)
        self.session.add(run)
        return [run]

    def _hide_silenced(self, rows: list[TrackedSignal]) -> set[Entity]:
        """A signal that outlasts its silence is offered then; one that ends inside it is only recorded."""
        waiting = [row for row in rows if row.unreviewed and not row.run_id]
        silences = in_force(self.session, self.now) if waiting else {}
        hidden: set[Entity] = set()
        for row in waiting:
            if silence := silences.get(entity_of(row)):
                hidden.add(entity_of(row))
                if row.silence_id != silence.id:
                    record_hidden(silence, row.last_at, row.signal["text"])
                row.silence_id = silence.id
            if row.silence_id and row.ended:
                row.unreviewed = False
        return hidden

    def _ready(self, rows: list[TrackedSignal]) -> list[TrackedSignal]:
        due = [row for row in rows if row.unreviewed and not row.run_id]
        if self.agent.wakes_always and not isinstance(self.trigger.condition, Threshold):
            return due  # it runs anyway, and must not be told that there are no signals
        due = [row for row in due if row.retry_at <= max(self.at, self.now)]
        # Flagging again while the target is still at its limit would only spend this agent's own cap.
        awaited = {row.waiting_for for row in due}
        targets = [agent for agent in self.project.catalog.agents if agent.name in awaited]
        full = {agent.name for agent in targets if spent_limit(self.session, self.project, agent, self.now)}
        return [row for row in due if row.waiting_for not in full]

    def _unseen_from(self, start: float) -> float:
        """Reaches back over the ticks that this agent failed to judge, at most a day."""
        own = select(Run.status, Run.start).filter_by(
            agent=self.agent.name, trigger=self.trigger.name, woken_by="schedule"
        )
        last = self.session.exec(own.where(Run.at == start)).first()
        if last and last[0] in ("capped", "exhausted", "failed"):
            return max(last[1], min(start, self.at - DAY // self.trigger.step * self.trigger.step))
        return start

    def _for_entity(self, entity: Entity, rows: list[TrackedSignal]) -> Run:
        start = min(row.first_at for row in rows) - window_length(self.trigger)
        return self._run("condition", start=start, at=max(row.last_at for row in rows), **entity._asdict())

    def _run(self, woken_by: str, **fields: object) -> Run:
        return new_run(self.project, self.agent, self.now, **({"woken_by": woken_by, **self.shared} | fields))

    def _wake(self, run: Run, rows: list[TrackedSignal]) -> Run:
        run.signals = [dump_signal(as_offered(row)) for row in rows]
        run.tracked_ids = [row.id for row in rows]
        if FINDINGS in self.trigger.sources:
            inherit_from_findings(self.session, self.project, self.trigger, run)
        admit(self.session, self.project, run, self.now)
        for row in rows:
            row.run_id = run.id
        if run.status == "capped":
            leave_unreviewed(self.session, self.project, run, self.now)
        return run


def _why_quiet(rows: list[TrackedSignal], notes: list[str]) -> str:
    waiting = sum(row.unreviewed for row in rows)
    known = sum(not row.ended and not row.unreviewed for row in rows)
    parts = [f"{counted(known, 'signal')} already reviewed"] if known else []
    parts += [f"{counted(waiting, 'unreviewed signal')} held for a later tick"] if waiting else []
    return "; ".join([*(parts or ["no signals"]), *notes])
