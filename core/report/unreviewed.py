"""The signals that no agent has concluded on, and why each one waits."""

from sqlmodel import Session, select

from ..rules.project import Project
from ..rules.signal_state import worst_first
from ..store.tables.runs import TrackedSignal
from ..text.format import clock, counted


def unreviewed(session: Session, project: Project) -> list[TrackedSignal]:
    """The signals that wait for an agent, worst first. Those that a run has now are not waiting."""
    catalog = project.catalog
    watching = {(trigger.name, agent.name) for trigger in catalog.triggers for agent in catalog.agents_on(trigger)}
    rows = session.exec(select(TrackedSignal).filter_by(unreviewed=True, run_id=None))
    return worst_first(row for row in rows if (row.trigger, row.agent) in watching)


def why_waiting(row: TrackedSignal) -> str:
    if row.failures:
        return f"{row.waiting_for or row.agent} did not conclude ({counted(row.failures, 'try', 'tries')})"
    if row.silence_id:
        return "silenced"
    return f"cooldown until {clock(row.retry_at)}" if row.retry_at else "next tick"
