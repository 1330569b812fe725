"""Who holds a run, and what happens when the holder dies.

A run is held by one attempt at a time. Taking it up again raises `attempt`, which shuts the earlier holder out: if that
one was only slow, its claim or conclusion is refused.
"""

from sqlmodel import Session, col, select

from ...store.tables.runs import UNFINISHED, Lease, Run, deciding, looking
from ..incidents import touch
from ..project import Project
from ..trouble import leave_unreviewed

MOST_ATTEMPTS = 5


def claim(project: Project, run_id: int, attempt: int, flow_run_id: str | None, now: float) -> Run | None:
    with deciding(project.db) as session:
        run = session.get(Run, run_id)
        if run is None or (run.status, run.attempt) != ("pending", attempt):
            return None
        run.status, run.flow_run_id, run.started_at = "running", flow_run_id, now
        run.lease_until = now + project.settings.lease_seconds
        touch(session, run.incident_id)
        return run


def renew(project: Project, flow_run_id: str, now: float) -> None:
    """A sign of life from a flow run, for itself and every run it holds."""
    until = now + project.settings.lease_seconds
    with deciding(project.db) as session:
        session.merge(Lease(name=flow_run_id, until=until))
        for run in session.exec(select(Run).where(col(Run.status).in_(UNFINISHED), Run.flow_run_id == flow_run_id)):
            run.lease_until = until


def living(project: Project, now: float) -> set[str]:
    """The flow runs, and chores, whose lease holds."""
    with looking(project.db) as session:
        return set(session.exec(select(Lease.name).where(Lease.until > now)))


def take_turn(project: Project, chore: str, now: float, every: float) -> bool:
    """True for one caller in `every` seconds."""
    if chore in living(project, now):
        return False
    with deciding(project.db) as session:
        lease = session.get(Lease, chore)
        if lease and lease.until > now:
            return False
        session.merge(Lease(name=chore, until=now + every))
        return True


def stalled(project: Project, now: float) -> list[Run]:
    with looking(project.db) as session:
        overdue = select(Run).where(col(Run.status).in_(UNFINISHED), Run.lease_until <= now)
        return list(session.exec(overdue.order_by(col(Run.id))))


def keep_waiting(project: Project, waiting: Run, flow_run_id: str | None, until: float) -> None:
    """The pending run is queued in Prefect as this flow run, or with None could not be queued."""
    with deciding(project.db) as session:
        run = session.get_one(Run, waiting.id)
        if (run.status, run.attempt) == ("pending", waiting.attempt):
            run.flow_run_id, run.lease_until = flow_run_id or run.flow_run_id, until
            touch(session, run.incident_id)


def take_up_again(project: Project, lost: Run, now: float) -> Run | None:
    """The run as its next attempt, or failed after the last. None if its holder or another tick came first."""
    with deciding(project.db) as session:
        run = session.get_one(Run, lost.id)
        if run.status not in UNFINISHED or run.attempt != lost.attempt or run.lease_until > now:
            return None
        if run.attempt >= MOST_ATTEMPTS:
            _fail(session, project, run, f"its process died {MOST_ATTEMPTS} times; see the worker's log", now)
        else:
            run.status, run.attempt, run.flow_run_id = "pending", run.attempt + 1, None
            run.lease_until = now + project.settings.lease_seconds
            run.results = [*run.results, f"taken up again as attempt {run.attempt}: its process was lost"]
        return run


def give_up(project: Project, lost: Run, reason: str, now: float) -> Run | None:
    """For a run that must not be tried again, such as one that a person cancelled."""
    with deciding(project.db) as session:
        run = session.get_one(Run, lost.id)
        if run.status not in UNFINISHED or run.attempt != lost.attempt:
            return None
        _fail(session, project, run, reason, now)
        return run


def _fail(session: Session, project: Project, run: Run, reason: str, now: float) -> None:
    run.status, run.reason, run.finished_at = "failed", reason, now
    leave_unreviewed(session, project, run, now)
