"""How the agents and sources stand, as far as the project's own database knows."""

from dataclasses import dataclass

from sqlmodel import Session, col, func, or_, select

from ...catalog.agents import Agent
from ...catalog.durations import HOUR
from ...catalog.sources import Source
from ..rules.admission import daily_cap, runs_today, spend_in_period, spent_limit
from ..rules.project import Project
from ..sources.pull import is_pulled
from ..store.events.states import SourceState
from ..store.tables.runs import Run
from ..text.format import clock, counted
from .incident_view import WITHOUT_CONVERSATION
from .wording import dollars


@dataclass(frozen=True)
class AgentHealth:
    agent: Agent
    runs: int
    """In the last 24 hours."""
    cap: int
    spent: float
    """In its budget's period."""
    limit: str | None
    """The cap or budget that it has reached."""
    last: Run | None
    """Its latest run that needed the model."""

    @property
    def spend(self) -> str:
        budget = "" if self.agent.budget_usd is None else f" of ${self.agent.budget_usd:g}"
        period = {"total": "", "day": " today", "month": " this month"}[self.agent.budget_period]
        unpriced = " and unpriced calls" if self.last and self.last.cost_usd is None else ""
        return f"{dollars(self.spent)}{budget}{period}{unpriced}"

    @property
    def state(self) -> str:
        if self.limit:
            return self.limit.partition(":")[0]
        if self.last and self.last.status != "ok":
            return f"last run {self.last.status} ({self.last.name})"
        return "ok" if self.agent.enabled or not self.agent.trigger else "disabled"


@dataclass(frozen=True)
class SourceHealth:
    source: Source
    known: SourceState
    now: float

    @property
    def error(self) -> str | None:
        return self.known.error if is_pulled(self.source) and not self.source.paused else None

    @property
    def state(self) -> str:
        """Reads the same from tick to tick while nothing changes."""
        known = self.known
        if self.source.paused:
            return "paused"
        if self.error:
            return f"unreachable since {clock(known.error_since or self.now)}: {self.error}"
        if not known.accepted or known.last_arrival is None:
            return f"{counted(known.rejected, 'line')} rejected, none accepted" if known.rejected else "no events yet"
        state = "receiving" if known.last_arrival > self.now - HOUR else f"nothing since {clock(known.last_arrival)}"
        return f"{state}; some lines were rejected" if known.rejected else state


def agent_health(session: Session, project: Project, now: float) -> list[AgentHealth]:
    woke = or_(col(Run.status).in_(("failed", "exhausted")), (col(Run.status) == "ok") & (col(Run.rounds) > 0))
    latest = select(func.max(Run.id)).where(woke).group_by(Run.agent)
    last = session.exec(select(Run).where(col(Run.id).in_(latest)).options(*WITHOUT_CONVERSATION))
    by_agent = {run.agent: run for run in last}
    return [
        AgentHealth(
            agent,
            runs_today(session, agent, now),
            daily_cap(project, agent),
            spend_in_period(session, agent, now),
            spent_limit(session, project, agent, now),
            by_agent.get(agent.name),
        )
        for agent in project.catalog.agents
    ]


def source_health(project: Project, now: float) -> list[SourceHealth]:
    return [SourceHealth(source, project.events.states.get(source.name), now) for source in project.catalog.sources]
