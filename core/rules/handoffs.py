"""Whether a finding starts another agent."""

from sqlmodel import Session, col, select

from ...catalog.agents import Agent, Handoff
from ..store.tables.runs import FindingRecord, Run
from .admission import admit, new_run
from .project import Project

USES_COOLDOWN = ("pending", "running", "ok", "exhausted")


def matching(agent: Agent, verdict: str | None) -> list[Handoff]:
    return [handoff for handoff in agent.handoffs if handoff.verdict.lower() == (verdict or "").lower()]


def holding_cooldown(session: Session, parent: Run, finding: FindingRecord, handoff: Handoff) -> Run | None:
    """The run in whose cooldown this handoff falls. Runs' `at` is compared, in both directions."""
    same = select(Run).filter_by(agent=handoff.agent, from_agent=parent.agent, label=finding.label, key=finding.key)
    near = (Run.at > parent.at - handoff.cooldown, Run.at < parent.at + handoff.cooldown)
    holders = same.where(col(Run.status).in_(USES_COOLDOWN), *near)
    return session.exec(holders.order_by(col(Run.at).desc(), col(Run.id).desc())).first()


def hand_off(
    session: Session,
    project: Project,
    parent: Run,
    finding: FindingRecord,
    handoff: Handoff,
    tracked: list[int],
    now: float,
) -> Run:
    """Stores the target's run: pending, or capped with the reason."""
    child = new_run(
        project,
        project.catalog.agent(handoff.agent),
        now,
        trigger=parent.trigger,
        woken_by="handoff",
        parent_id=parent.id,
        from_agent=parent.agent,
        depth=parent.depth + 1,
        label=finding.label,
        key=finding.key,
        incident_id=finding.incident_id,
        start=parent.start,
        at=parent.at,
        pinned=parent.pinned,
        horizon=parent.horizon if parent.pinned else None,
        signals=finding.signals,
        tracked_ids=tracked,
        handed_id=finding.id,
    )
    return admit(session, project, child, now)
