"""Runs and incidents as the rows that commands, the MCP server and notifications give out."""

from collections.abc import Sequence
from typing import Any

from sqlmodel import Session, col, select

from ..model.entity import Entity
from ..rules.project import Project
from ..store.tables.runs import FindingRecord, Incident, Run, read_session
from ..text.format import iso
from .incident_view import WITHOUT_CONVERSATION, IncidentView, Step, latest_incidents, steps_of

Row = dict[str, Any]


def finding_row(finding: FindingRecord) -> Row:
    said = {name: getattr(finding, name) for name in ("verdict", "label", "key", "headline", "summary", "next_step")}
    return said | {"evidence": [event["id"] for event in finding.evidence], "incident_id": f"i{finding.incident_id}"}


def run_row(run: Run, findings: Sequence[FindingRecord]) -> Row:
    return {
        "id": run.name,
        "agent": run.agent,
        "trigger": run.trigger,
        "woken_by": run.woken_by,
        "parent_id": run.parent_id and f"r{run.parent_id}",
        "flow_run_id": run.flow_run_id,
        "at": iso(run.at),
        "label": run.label,
        "key": run.key,
        "status": run.status,
        "outcome": run.outcome,
        "reason": run.reason,
        "model": run.model,
        "rounds": run.rounds,
        "max_rounds": run.max_rounds,
        "input_tokens": run.input_tokens,
        "output_tokens": run.output_tokens,
        "cost_usd": run.cost_usd,
        "duration_s": round(run.duration_s, 3),
        "partial_note": run.partial_note,
        "results": run.results,
        "findings": [finding_row(finding) for finding in findings],
    }


def rows_of(session: Session, runs: Sequence[Run]) -> list[Row]:
    return [run_row(step.run, step.findings) for step in steps_of(session, runs)]


def runs_matching(agent: str | None, status: str | None, entity: Entity | None) -> list[Any]:
    """Conditions on `Run`. `failed` includes exhausted runs."""
    where: list[Any] = [Run.agent == agent] if agent else []
    if status:
        where.append(col(Run.status).in_(("failed", "exhausted") if status == "failed" else (status,)))
    if entity:
        flagged = select(FindingRecord.run_id).filter_by(**entity._asdict())
        where.append(((col(Run.label) == entity.label) & (col(Run.key) == entity.key)) | col(Run.id).in_(flagged))
    return where


def latest_steps(session: Session, *where: Any, limit: int | None = None) -> list[Step]:
    """The latest `limit` runs that meet `where`, oldest first."""
    query = select(Run).where(*where).options(*WITHOUT_CONVERSATION).order_by(col(Run.id).desc()).limit(limit)
    return steps_of(session, session.exec(query).all()[::-1])


def run_rows(
    project: Project,
    *,
    agent: str | None = None,
    status: str | None = None,
    entity: Entity | None = None,
    limit: int | None = None,
) -> list[Row]:
    with read_session(project.db) as session:
        steps = latest_steps(session, *runs_matching(agent, status, entity), limit=limit)
    return [run_row(step.run, step.findings) for step in steps]


def incidents_of(entity: Entity | None) -> list[Any]:
    """Conditions on `Incident`."""
    return [Incident.label == entity.label, Incident.key == entity.key] if entity else []


def incident_cards(project: Project, *, entity: Entity | None = None, limit: int | None = 50) -> list[Row]:
    """Open incidents, worst first, then closed ones, newest first."""
    with read_session(project.db) as session:
        return [card_row(view) for view in latest_incidents(session, *incidents_of(entity), limit=limit)]


def card_row(view: IncidentView) -> Row:
    """It leads with the last word on the incident."""
    incident, leading = view.incident, view.finding
    return {
        "id": incident.name,
        "label": incident.label,
        "key": incident.key,
        "status": "open" if view.is_open else "closed",
        "opened_at": iso(incident.opened_at),
        "closed_at": incident.closed_at and iso(incident.closed_at),
        "verdict": leading.verdict,
        "headline": leading.headline,
        "summary": leading.summary,
        "next_step": leading.next_step,
        "findings": [
            {"run_id": step.run.name, "agent": finding.agent, "at": iso(finding.at), **finding_row(finding)}
            for step in view.steps
            for finding in step.findings
        ],
    }
