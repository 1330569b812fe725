"""Ends a run. Its conclusion, findings, pending handoffs and notices commit together or not at all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlmodel import Session, select

from ...agents.assignment import Conclusion
from ...detect.detectors.threshold import THRESHOLD
from ...model.finding import Finding
from ...store.tables.runs import FindingRecord, Notice, Run, TrackedSignal, deciding
from ...text.escaping import one_line
from ...text.log_templates import gist
from ..handoffs import hand_off, holding_cooldown, matching
from ..incidents import flag, touch
from ..project import Project
from ..records import entity_of, subject_of
from ..signal_state import CLEARLY_WORSE, review, settle, tracked_by_id
from ..silences import in_force, record_hidden
from ..trouble import leave_unreviewed

RESOLVED = "resolved"
MOST_EVIDENCE = 12


@dataclass(frozen=True)
class Ended:
    run: Run
    handoffs: list[Run]
    """Pending ones are the caller's to start."""


def conclude(project: Project, claimed: Run, conclusion: Conclusion, now: float, duration_s: float) -> Ended | None:
    """None when the run was given to another process meanwhile, whose conclusion then counts."""
    cited = [_cited_events(project, finding) for finding in conclusion.findings]
    with deciding(project.db) as session:
        run = session.get_one(Run, claimed.id)
        if (run.status, run.attempt) != ("running", claimed.attempt):
            return None
        run.status, run.outcome, run.reason = conclusion.status, conclusion.outcome, conclusion.reason
        run.rounds = max(conclusion.rounds, run.rounds)
        run.partial_note, run.transcript = conclusion.partial_note, conclusion.transcript
        run.finished_at, run.duration_s = now, duration_s
        if run.status != "ok":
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
    """What an `ok` run sets in motion."""

    def __init__(self, session: Session, project: Project, run: Run, now: float) -> None:
        self._session, self._project, self._run, self._now = session, project, run, now
        self._rows = tracked_by_id(session, run.tracked_ids)
        self._unsettled: set[int] = set()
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
        rows = [row for row in self._rows if run.from_agent or entity_of(row) == finding.entity]
        record = self._record(finding, evidence, rows)
        handoffs = matching(self._project.catalog.agent(run.agent), finding.verdict)
        if silence := in_force(session, self._now).get(finding.entity):
            record_hidden(silence, run.at, record.headline)
            self._note(*(f"handoff to {handoff.agent} skipped: silenced" for handoff in handoffs))
            return
        holders = [holding_cooldown(session, run, record, handoff) for handoff in handoffs]
        # The chain ends here if nobody takes it on. A triage flag in a cooldown is not an end: its target has spoken.
        if (not handoffs or (run.from_agent and all(holders))) and (finding.verdict or "").lower() != RESOLVED:
            session.add(Notice(run_id=run.id, finding_id=record.id, created_at=self._now))
        for handoff, holder in zip(handoffs, holders, strict=True):
            if holder:
                self._note(f"handoff to {handoff.agent} skipped: cooldown")
                unheard = [row for row in rows if row.id in self._new_or_worse or holder.status == "exhausted"]
                self._offer_again(unheard, holder.at + handoff.cooldown)
                continue
            self._unsettled.update(row.id for row in rows)
            child = hand_off(session, self._project, run, record, handoff, [row.id for row in rows], self._now)
            self.children.append(child)
            if child.status == "capped":
                self._note(f"handoff to {child.agent} capped: {child.reason}")
                leave_unreviewed(session, self._project, child, self._now)
            else:
                self._note(f"handoff to {child.agent} for {finding.entity}: {child.name}")

    def finish(self) -> None:
        touch(self._session, self._run.incident_id)
        for row in self._rows:
            if row.id not in self._unsettled and not row.unreviewed:
                settle(row)

    def _record(self, finding: Finding, evidence: list[dict[str, Any]], rows: Sequence[TrackedSignal]) -> FindingRecord:
        run, session = self._run, self._session
        if run.from_agent and run.incident_id:
            incident_id, signals = run.incident_id, run.signals
        else:
            lasting = select(TrackedSignal).filter_by(
                agent=run.agent, label=finding.label, key=finding.key, ended=False
            )
            others = [row for row in session.exec(lasting) if row not in rows and row.signal["kind"] != THRESHOLD]
            incident_id = flag(session, finding.entity, run.at, [*rows, *others]).id
            signals = [signal for signal in run.signals if tuple(signal["entity"]) == finding.entity]
            signals += [row.signal for row in others]
            if finding.entity == subject_of(run):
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
        )
        session.add(record)
        session.flush()
        touch(session, incident_id)
        return record

    def _offer_again(self, rows: Sequence[TrackedSignal], until: float) -> None:
        """What this flag had to say has not reached the target, so it comes up again when the cooldown ends."""
        if self._run.from_agent is None and not self._project.catalog.agent(self._run.agent).wakes_always:
            for row in rows:
                if row.signal["kind"] != THRESHOLD:
                    row.unreviewed, row.retry_at = True, until

    def _note(self, *lines: str) -> None:
        self._run.results = [*self._run.results, *lines]
