"""An incident as people read it: the runs in order, with what each one found."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from sqlalchemy.orm import defer
from sqlmodel import Session, col, or_, select

from ...catalog.agents import BUILTIN
from ..model.entity import Entity
from ..model.signal import Signal
from ..rules.admission import ALREADY_RUNNING
from ..rules.records import entity_of, load_signals
from ..rules.runs.conclusion import RESOLVED
from ..store.tables.runs import FindingRecord, Incident, Run
from .wording import outcome

WITHOUT_CONVERSATION = (defer(Run.briefing), defer(Run.transcript))  # pyright: ignore[reportArgumentType]
"""Query options that leave a run's largest columns in the database."""
_AT_ONCE = 500
_HANDOFF = re.compile(r"handoff to \S+ for (.*)", re.DOTALL)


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
        own = tuple(f"{entity_of(finding)}: " for finding in self.findings)
        handoffs = {line: _HANDOFF.fullmatch(line) for line in self.run.results}
        return [line for line, handoff in handoffs.items() if not handoff or handoff[1].startswith(own)]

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
class Thread:
    incident: Incident
    steps: Sequence[Step]
    """Oldest first. At least one has a finding."""

    @property
    def entity(self) -> Entity:
        return entity_of(self.incident)

    @property
    def is_open(self) -> bool:
        return self.incident.closed_at is None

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
        last = next(step.run for step in reversed(self.steps) if ALREADY_RUNNING not in (step.run.reason or ""))
        return None if last.status == "ok" else last

    def note(self, step: Step, finding: FindingRecord) -> str:
        """The built-in analyst's triage note only repeats the tick's signals, so its headline stands for it."""
        repeats = step.run.model == BUILTIN and step.has_tick and finding is not self.finding
        return finding.headline if repeats else finding.summary

    def shortened(self, most: int) -> tuple[list[Step], int]:
        """The first chain, the leading step and the latest, and how many that leaves out."""
        kept = {step.run.id for step in (*self.steps[:2], self.leading, *self.steps[2 - most :])}
        steps = [step for step in self.steps if step.run.id in kept]
        return steps, len(self.steps) - len(steps)


def latest_threads(session: Session, *where: Any, limit: int | None = None) -> list[Thread]:
    """The incidents that meet `where`: open ones, worst first, then closed ones, newest first."""
    matching, is_open = select(Incident).where(*where), col(Incident.closed_at).is_(None)
    threads = _threads(session, session.exec(matching.where(is_open)).all())
    threads.sort(key=lambda thread: (-max(step.severity for step in thread.steps), -thread.incident.id))
    closed = matching.where(~is_open).order_by(col(Incident.id).desc()).limit(limit and max(limit - len(threads), 0))
    return [*threads, *_threads(session, session.exec(closed).all())][:limit]


def _threads(session: Session, incidents: Sequence[Incident]) -> list[Thread]:
    """In parts, since a database takes only so many parameters."""
    starts = range(0, len(incidents), _AT_ONCE)
    return [thread for start in starts for thread in _some_threads(session, incidents[start : start + _AT_ONCE])]


def _some_threads(session: Session, incidents: Sequence[Incident]) -> list[Thread]:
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
        Thread(incident, [Step(runs[run_id], found[incident.id][run_id]) for run_id in sorted(found[incident.id])])
        for incident in incidents
    ]


def steps_of(session: Session, runs: Sequence[Run]) -> list[Step]:
    """Each run with all of its findings."""
    findings: dict[int, list[FindingRecord]] = {run.id: [] for run in runs}
    if ids := [run.id for run in runs if run.outcome == "finding"]:
        among = col(FindingRecord.run_id).between(min(ids), max(ids))
        for finding in session.exec(select(FindingRecord).where(among).order_by(col(FindingRecord.id))):
            findings.get(finding.run_id, []).append(finding)
    return [Step(run, findings[run.id]) for run in runs]
