"""What follows a capped, exhausted or failed run: nothing is dropped silently, and nobody is told twice."""

from sqlmodel import Session, col, or_, select

from ..store.tables.runs import Notice, Run
from .admission import ALREADY_RUNNING, TOO_DEEP
from .incidents import touch
from .project import Project
from .signal_state import put_back, review, tracked_by_id


def leave_unreviewed(session: Session, project: Project, run: Run, now: float) -> None:
    step = next((trigger.step for trigger in project.catalog.triggers if trigger.name == run.trigger), 60)
    rows = tracked_by_id(session, run.tracked_ids)
    for row in rows:
        if run.reason == TOO_DEEP:  # the chain would only stop at the same place again
            review(row, run.at, row.signal["severity"])
        elif row.run_id in (None, run.id) and not run.rerun_of:  # a failed rerun leaves things as they were
            put_back(row, step, now)
            row.waiting_for = run.agent if run.key is not None else None
    touch(session, run.incident_id)
    if run.status == "capped" and ALREADY_RUNNING in (run.reason or ""):
        return  # the run in progress will report on this entity
    if any(not row.notified for row in rows) if rows else _is_news(session, run):
        session.add(Notice(run_id=run.id, created_at=now))
    for row in rows:
        row.notified = True


def _is_news(session: Session, run: Run) -> bool:
    """With no signals to remember it by: this agent's last run on the incident ended another way."""
    mattered = or_(col(Run.rounds) > 0, col(Run.status).in_(("capped", "failed")))
    earlier = select(Run.status).filter_by(agent=run.agent, key=run.key, incident_id=run.incident_id)
    earlier = earlier.where(Run.id < run.id, mattered)
    return session.exec(earlier.order_by(col(Run.id).desc())).first() != run.status
