"""Whether an agent may run. Each check returns the reason why not, and is made in the transaction that adds the run."""

from datetime import UTC, datetime

from sqlmodel import Session, col, func, or_, select

from ...catalog.agents import Agent
from ...catalog.durations import DAY
from ..store.tables.runs import UNFINISHED, Run, Spend
from .project import Project

DEEPEST = 3
TOO_DEEP = f"handoff chain stopped at depth {DEEPEST}"
ALREADY_RUNNING = "already running"


def new_run(project: Project, agent: Agent, now: float, **fields: object) -> Run:
    """A pending run that is not stored yet."""
    defaults = {
        "agent": agent.name,
        "model": project.catalog.model_of(agent),
        "max_rounds": agent.round_limit,
        "created_at": now,
        "lease_until": now + project.settings.lease_seconds,
    }
    return Run(**(defaults | fields))  # pyright: ignore[reportArgumentType]


def admit(session: Session, project: Project, run: Run, now: float) -> Run:
    """Stores the run: pending, or capped with the reason."""
    agent = project.catalog.agent(run.agent)
    refusal = (
        (TOO_DEEP if run.depth > DEEPEST else None)
        or _already_running(session, run)
        or spent_limit(session, project, agent, now)
    )
    if refusal:
        run.status, run.reason, run.finished_at = "capped", refusal, now
    session.add(run)
    session.flush()
    return run


def spent_limit(session: Session, project: Project, agent: Agent, now: float) -> str | None:
    cap = daily_cap(project, agent)
    if runs_today(session, agent, now) >= cap:
        return f"daily cap reached: {agent.name} may run {cap} times in 24h; raise its `daily_cap`"
    return spent_budget(session, agent, now)


def spent_budget(session: Session, agent: Agent, now: float) -> str | None:
    if agent.budget_usd is None or (spent := spend_in_period(session, agent, now)) < agent.budget_usd:
        return None
    period = "in total" if agent.budget_period == "total" else f"a {agent.budget_period}"
    return f"budget reached: {agent.name} has spent ${spent:.4g} of ${agent.budget_usd:g} {period}; raise `budget_usd`"


def daily_cap(project: Project, agent: Agent) -> int:
    return project.settings.agent_daily_cap if agent.daily_cap is None else agent.daily_cap


def runs_today(session: Session, agent: Agent, now: float) -> int:
    """Runs that woke the agent in the last 24h, or are about to."""
    woke = or_(col(Run.rounds) > 0, col(Run.status).in_(UNFINISHED))
    return session.exec(select(func.count()).where(Run.agent == agent.name, Run.created_at > now - DAY, woke)).one()


def spend_in_period(session: Session, agent: Agent, now: float) -> float:
    today = int(now // DAY)
    first_day = {"total": 0, "day": today, "month": today - datetime.fromtimestamp(now, UTC).day + 1}
    spent = select(func.sum(Spend.cost_usd)).where(
        Spend.agent == agent.name, Spend.day >= first_day[agent.budget_period]
    )
    return session.exec(spent).one() or 0.0


def _already_running(session: Session, run: Run) -> str | None:
    if run.key is None:
        return None
    same_entity = (Run.agent == run.agent, Run.label == run.label, Run.key == run.key)
    other = session.exec(select(Run.id).where(col(Run.status).in_(UNFINISHED), *same_entity)).first()
    return f"{run.agent} is {ALREADY_RUNNING} for {run.label}={run.key} as r{other}" if other else None
