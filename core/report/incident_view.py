"""An incident as people read it: the runs in order, with what each one found."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from sqlalchemy.orm import defer
from sqlmodel import Session, col, or_, select

from ...catalog.agents import BUILTIN
from ..model.entity import Entity
from ..model.reasons import NoteKind, Outcome, ReasonCode, RunStatus
from ..model.signal import Signal
from ..rules.incidents import IS_OPEN
from ..rules.records import load_signals
from ..rules.runs.conclusion import RESOLVED
from ..store.tables.runs import FindingRecord, Incident, IncidentState, Run
from .wording import outcome

WITHOUT_CONVERSATION = (defer(Run.briefing), defer(Run.transcript))  # pyright: ignore[reportArgumentType]
"""Query options that leave a run's largest columns in the database."""
_AT_ONCE = 500


@dataclass(frozen=True)
class Step:
    run: Run
    findings: Sequence[FindingRecord]

    @property
    def title(self) -> str:
        """Its part in the chain, and its verdict or why it has none."""
        part = "Root cause" if self.run.from_agent else "Triage"
        word = self.findings[0].verdict if self.findings else outcome(self.run)
        return f"{part}: {word}" if word and word.lower() != "rca" else part

    @property
    def has_tick(self) -> bool:
        """A trigger woke it, not a handoff or a rerun."""
        return not (self.run.from_agent or self.run.rerun_of)

    @property
    def notes(self) -> list[str]:
        """The run's results, without the handoffs of its findings on other entities."""
        own = {None, *(str(finding.entity) for finding in self.findings)}
        return list(dict.fromkeys(note.text for note in self.run.notes if note.entity in own))

    @property
    def skipped_handoffs(self) -> list[str]:
        return [note.text for note in self.run.notes if note.kind in (NoteKind.COOLDOWN, NoteKind.SILENCED)]

    @property
    def incident_id(self) -> int | None:
        return self.findings[0].incident_id if self.findings else self.run.incident_id

    @property
    def severity(self) -> float:
        return max((signal["severity"] for signal in self._stored_signals), default=0.0)

    @property
    def _stored_signals(self) -> list[dict[str, Any]]:
        return self.findings[0].signals if self.findings else self.run.signals

    @property
    def signals(self) -> list[Signal]:
        """Worst first."""
        return sorted(load_signals(self._stored_signals), key=lambda signal: (not signal.alarming, -signal.severity))


@dataclass(frozen=True)
class IncidentView:
    incident: Incident
    steps: Sequence[Step]
    """Oldest first. At least one has a finding."""

    @property
    def entity(self) -> Entity:
        return self.incident.entity

    @property
    def is_open(self) -> bool:
        return self.incident.state is IncidentState.OPEN

    @property
    def leading(self) -> Step:
        """The last word: the newest of the deepest findings. A later flag outdates a `resolved`."""
        found = [step for step in reversed(self.steps) if step.findings]
        standing = takewhile(lambda step: (step.findings[0].verdict or "").lower() != RESOLVED, found)
        return max(standing, key=lambda step: step.run.depth, default=found[0])

    @property
    def finding(self) -> FindingRecord:
        return self.leading.findings[0]

    @property
    def unsettled(self) -> Run | None:
        """The newest run, if it is under way or did not end well."""
        last = next(step.run for step in reversed(self.steps) if step.run.reason_code != ReasonCode.ALREADY_RUNNING)
        return None if last.status is RunStatus.OK else last

    def note(self, step: Step, finding: FindingRecord) -> str:
        """The built-in analyst's triage note only repeats the tick's signals, so its headline stands for it."""
        repeats = step.run.model == BUILTIN and step.has_tick and finding is not self.finding
        return finding.headline if repeats else finding.summary

    def shortened(self, most: int) -> tuple[list[Step], int]:
        """The first chain, the leading step and the latest, and how many that leaves out."""
        kept = {step.run.id for step in (*self.steps[:2], self.leading, *self.steps[2 - most :])}
        steps = [step for step in self.steps if step.run.id in kept]
        return steps, len(self.steps) - len(steps)


def latest_incidents(session: Session, *where: Any, limit: int | None = None) -> list[IncidentView]:
    """The incidents that meet `where`: open ones, worst first, then closed ones, newest first."""
    matching = select(Incident).where(*where)
    views = _views(session, session.exec(matching.where(IS_OPEN)).all())
    views.sort(key=lambda view: (-max(step.severity for step in view.steps), -view.incident.id))
    closed = matching.where(~IS_OPEN).order_by(col(Incident.id).desc()).limit(limit and max(limit - len(views), 0))
    return [*views, *_views(session, session.exec(closed).all())][:limit]


def _views(session: Session, incidents: Sequence[Incident]) -> list[IncidentView]:
    """In parts, since a database takes only so many parameters."""
    starts = range(0, len(incidents), _AT_ONCE)
    return [view for start in starts for view in _some_views(session, incidents[start : start + _AT_ONCE])]


def _some_views(session: Session, incidents: Sequence[Incident]) -> list[IncidentView]:
    found: dict[int, dict[int, list[FindingRecord]]] = {incident.id: {} for incident in incidents}
    on_card = col(FindingRecord.incident_id).in_(found)
    for finding in session.exec(select(FindingRecord).where(on_card).order_by(col(FindingRecord.id))):
        found[finding.incident_id].setdefault(finding.run_id, []).append(finding)
    involved = or_(col(Run.incident_id).in_(found), col(Run.id).in_(select(FindingRecord.run_id).where(on_card)))
    runs = {run.id: run for run in session.exec(select(Run).where(involved).options(*WITHOUT_CONVERSATION))}
    for run in runs.values():
        if run.incident_id in found:
            found[run.incident_id].setdefault(run.id, [])
    return [
        IncidentView(
            incident, [Step(runs[run_id], found[incident.id][run_id]) for run_id in sorted(found[incident.id])]
        )
        for incident in incidents
    ]


def steps_of(session: Session, runs: Sequence[Run]) -> list[Step]:
    """Each run with all of its findings."""
    findings: dict[int, list[FindingRecord]] = {run.id: [] for run in runs}
    if ids := [run.id for run in runs if run.outcome is Outcome.FINDING]:
        among = col(FindingRecord.run_id).between(min(ids), max(ids))
        for finding in session.exec(select(FindingRecord).where(among).order_by(col(FindingRecord.id))):
            findings.get(finding.run_id, []).append(finding)
    return [Step(run, findings[run.id]) for run in runs]
