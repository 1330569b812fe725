"""Runs and incidents as the rows that commands, the MCP server and notifications give out."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlmodel import Session, col, select

from ..signals.signal import Entity
from ..store.run_tables import FindingRecord, Incident, Run, looking
from ..text.phrases import iso
from .project import Project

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
    findings: dict[int, list[FindingRecord]] = defaultdict(list)
    if ids := [run.id for run in runs if run.outcome == "finding"]:
        among = col(FindingRecord.run_id).between(min(ids), max(ids))
        for finding in session.exec(select(FindingRecord).where(among).order_by(col(FindingRecord.id))):
            findings[finding.run_id].append(finding)
    return [run_row(run, findings[run.id]) for run in runs]


def run_rows(
    project: Project,
    *,
    agent: str | None = None,
    status: str | None = None,
    entity: Entity | None = None,
    limit: int | None = None,
) -> list[Row]:
    """The latest `limit` runs, oldest first. `failed` includes exhausted runs."""
    query = select(Run).order_by(col(Run.id).desc()).limit(limit)
    if agent:
        query = query.where(Run.agent == agent)
    if status:
        query = query.where(col(Run.status).in_(("failed", "exhausted") if status == "failed" else (status,)))
    if entity:
        flagged = select(FindingRecord.run_id).filter_by(label=entity.label, key=entity.key)
        query = query.where(
            ((col(Run.label) == entity.label) & (col(Run.key) == entity.key)) | col(Run.id).in_(flagged)
        )
    with looking(project.db) as session:
        return rows_of(session, session.exec(query).all()[::-1])


def incident_cards(project: Project, *, entity: Entity | None = None, limit: int | None = 50) -> list[Row]:
    """Open incidents first, then the newest. A card leads with the last word on it."""
    query = select(Incident).order_by(col(Incident.closed_at).is_not(None), col(Incident.id).desc()).limit(limit)
    with looking(project.db) as session:
        incidents = session.exec(query.filter_by(**entity._asdict()) if entity else query).all()
        return [_card(session, incident) for incident in incidents]


def _card(session: Session, incident: Incident) -> Row:
    query = select(FindingRecord, Run.depth).join(Run, col(Run.id) == FindingRecord.run_id)
    found = session.exec(query.where(FindingRecord.incident_id == incident.id).order_by(col(FindingRecord.id))).all()
    leading, _ = max(found, key=lambda pair: (pair[1], pair[0].run_id, -pair[0].id))
    return {
        "id": incident.name,
        "label": incident.label,
        "key": incident.key,
        "status": "open" if incident.closed_at is None else "closed",
        "opened_at": iso(incident.opened_at),
        "closed_at": incident.closed_at and iso(incident.closed_at),
        "verdict": leading.verdict,
        "headline": leading.headline,
        "summary": leading.summary,
        "next_step": leading.next_step,
        "findings": [
            {"run_id": f"r{finding.run_id}", "agent": finding.agent, "at": iso(finding.at), **finding_row(finding)}
            for finding, _ in found
        ],
    }
