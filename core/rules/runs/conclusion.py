"""Ends a run. Its conclusion, findings, pending handoffs and messages commit together or not at all."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sqlmodel import Session, select

from ...agents.assignment import Conclusion
from ...detect.detectors.threshold import THRESHOLD
from ...model.diagnosis import diagnosis_of
from ...model.finding import Finding
from ...model.reasons import NoteKind, Outcome, Reason, ReasonCode, RunStatus
from ...store.tables.runs import FindingRecord, Presence, QueuedMessage, Run, TrackedSignal, write_session
from ...text.escaping import one_line
from ...text.log_templates import gist
from ..admission import admit
from ..handoffs import handoff_run, holding_cooldown
from ..incidents import mark_changed, open_or_join
from ..project import Project
from ..records import load_signals
from ..signal_state import CLEARLY_WORSE, cool_down, forget_failures, leave_unreviewed, review, tracked_by_id
from ..silences import in_force, record_hidden

RESOLVED = "resolved"
MOST_EVIDENCE = 12
REASON_CODES = {
    RunStatus.OK: ReasonCode.NOTHING_FOUND,
    RunStatus.CAPPED: ReasonCode.BUDGET,  # the only limit that can stop a run once it has started
    RunStatus.EXHAUSTED: ReasonCode.OUT_OF_ROUNDS,
    RunStatus.FAILED: ReasonCode.ERROR,
}


@dataclass(frozen=True)
class Ended:
    run: Run
    handoffs: list[Run]
    """The caller must start those that are pending."""


def conclude(project: Project, claimed: Run, conclusion: Conclusion, now: float, duration_s: float) -> Ended | None:
    """Returns None if another process has taken the run over meanwhile. That one's conclusion then counts."""
    cited = [_cited_events(project, finding) for finding in conclusion.findings]
    with write_session(project.db) as session:
        run = session.get_one(Run, claimed.id)
        if (run.status, run.attempt) != (RunStatus.RUNNING, claimed.attempt):
            return None
        status = RunStatus(conclusion.status)
        run.end(status, Reason(REASON_CODES[status], conclusion.reason) if conclusion.reason else None, now)
        run.outcome = Outcome(conclusion.outcome) if conclusion.outcome else None
        run.rounds, run.duration_s = max(conclusion.rounds, run.rounds), duration_s
        run.partial_note, run.transcript = conclusion.partial_note, conclusion.transcript
        if status is not RunStatus.OK:
            leave_unreviewed(session, project, run, now)
            return Ended(run, [])
        escalation = _Escalation(session, project, run, now)
        for finding, events in zip(conclusion.findings, cited, strict=True):
            escalation.add(finding, events)
        escalation.finish()
        return Ended(run, escalation.children)


def _cited_events(project: Project, finding: Finding) -> list[dict[str, Any]]:
    events = project.events.get(finding.evidence[:MOST_EVIDENCE]) if finding.evidence else []
    return [
        {"id": event.id, "at": event.at, "source": event.source, "text": gist(event.text)[:2000]} for event in events
    ]


class _Escalation:
    """Reviews the signals of a run that concluded, and turns its findings into incidents, handoffs and messages."""

    def __init__(self, session: Session, project: Project, run: Run, now: float) -> None:
        self._session, self._project, self._run, self._now = session, project, run, now
        self._rows = tracked_by_id(session, run.tracked_ids)
        self._new_or_worse: set[int] = set()
        self.children: list[Run] = []
        shown = dict(zip(run.tracked_ids, run.signals, strict=False)) if run.from_agent is None else {}
        for row in self._rows:
            if row.run_id in (None, run.id) and (row.id in shown or run.rerun_of):
                severity = shown.get(row.id, row.signal)["severity"]
                if severity >= CLEARLY_WORSE * row.reviewed_severity:
                    self._new_or_worse.add(row.id)
                review(row, run.at, severity)

    def add(self, finding: Finding, evidence: list[dict[str, Any]]) -> None:
        run, session = self._run, self._session
        rows = [row for row in self._rows if run.from_agent or row.entity == finding.entity]
        record = self._record(finding, evidence, rows)
        verdict = (finding.verdict or "").lower()
        agent = self._project.catalog.agent(run.agent)
        handoffs = [handoff for handoff in agent.handoffs if handoff.verdict.lower() == verdict]
        if silence := in_force(session, self._project, self._now).get(finding.entity):
            record_hidden(silence, run.at, record.headline)
            for handoff in handoffs:
                run.add_note(f"handoff to {handoff.agent} skipped: silenced", NoteKind.SILENCED)
            return
        holders = [holding_cooldown(session, record, handoff) for handoff in handoffs]
        # People are told the finding that ends a chain. When a chain's first handoff is in a cooldown, they have
        # already heard from its target.
        if (not handoffs or (run.from_agent and all(holders))) and verdict != RESOLVED:
            session.add(QueuedMessage(run_id=run.id, finding_id=record.id, created_at=self._now))
        for handoff, holder in zip(handoffs, holders, strict=True):
            if holder:
                run.add_note(f"handoff to {handoff.agent} skipped: cooldown", NoteKind.COOLDOWN)
                unheard = [row for row in rows if row.id in self._new_or_worse or holder.status is RunStatus.EXHAUSTED]
                for row in unheard if run.from_agent is None and not agent.wakes_always else ():
                    if row.signal["kind"] != THRESHOLD:
                        cool_down(row, holder.at + handoff.cooldown)
            else:
                self._hand_off(handoff_run(self._project, run, record, handoff, self._now), rows)

    def finish(self) -> None:
        mark_changed(self._session, self._run.incident_id)
        for row in self._rows:
            if not any(row.id in child.tracked_ids for child in self.children):
                forget_failures(row)

    def _hand_off(self, child: Run, rows: Sequence[TrackedSignal]) -> None:
        child.tracked_ids = [row.id for row in rows]
        self.children.append(admit(self._session, self._project, child, self._now))
        if child.status is RunStatus.CAPPED:
            self._run.add_note(f"handoff to {child.agent} capped: {child.reason}", NoteKind.CAPPED)
            leave_unreviewed(self._session, self._project, child, self._now)
        else:
            text = f"handoff to {child.agent} for {child.entity}: {child.name}"
            self._run.add_note(text, NoteKind.HANDED_OFF, child.entity)

    def _record(self, finding: Finding, evidence: list[dict[str, Any]], rows: Sequence[TrackedSignal]) -> FindingRecord:
        run, session = self._run, self._session
        if run.from_agent and run.incident_id:
            incident_id, signals = run.incident_id, run.signals
        else:
            own = select(TrackedSignal).filter_by(agent=run.agent, label=finding.label, key=finding.key)
            lasting = own.where(TrackedSignal.presence == Presence.ACTIVE)
            others = [row for row in session.exec(lasting) if row not in rows and row.signal["kind"] != THRESHOLD]
            incident_id = open_or_join(session, finding.entity, run.at, [*rows, *others]).id
            signals = [signal for signal in run.signals if tuple(signal["entity"]) == finding.entity]
            signals += [row.signal for row in others]
            if finding.entity == run.entity:
                run.incident_id = incident_id
        record = FindingRecord(
            run_id=run.id,
            incident_id=incident_id,
            agent=run.agent,
            at=run.at,
            label=finding.label,
            key=finding.key,
            verdict=finding.verdict,
            headline=one_line(finding.headline or finding.summary),
            summary=finding.summary,
            next_step=finding.next_step,
            evidence=evidence,
            signals=signals,
            diagnosis=asdict(finding.diagnosis or diagnosis_of(finding.entity, load_signals(signals))),
        )
        session.add(record)
        session.flush()
        mark_changed(session, incident_id)
        return record
