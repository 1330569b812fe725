"""Whatever makes the watch blind or mute, as far as the project's own database can tell."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from sqlmodel import Session, col, select

from ...catalog.durations import MINUTE
from ...catalog.triggers import Trigger
from ..rules.project import Project
from ..store.tables.runs import Run, Watermark
from ..text.format import clock, counted, span
from .health import AgentHealth, SourceHealth
from .outbox import undelivered
from .wording import rerun_command

GRACE = 3 * MINUTE
"""How long a tick or a handoff may take to start."""
DEPLOY = "run `prefect-triage deploy`, or `prefect-triage up`"


@dataclass(frozen=True)
class Problem:
    kind: str
    text: str
    fix: str


@dataclass(frozen=True)
class TriggerHealth:
    trigger: Trigger
    active: bool
    """In the catalog."""
    watermark: Watermark | None
    paused_in_prefect: bool
    now: float

    @property
    def behind(self) -> float:
        """For how long a window has waited to be judged."""
        return self.now - self.watermark.judged_to - self.trigger.step if self.watermark else 0.0

    @property
    def state(self) -> str:
        if not self.active:
            return "paused" if self.trigger.paused else "no enabled agent"
        if self.watermark is None or self.watermark.paused:
            return "not deployed"
        if self.paused_in_prefect:
            return "paused in Prefect"
        return "overdue" if self.behind > GRACE else "ok"


def trigger_health(session: Session, project: Project, paused: Collection[str], now: float) -> list[TriggerHealth]:
    """`paused` names the triggers that were paused in the Prefect UI."""
    watermarks = {watermark.trigger: watermark for watermark in session.exec(select(Watermark))}
    return [
        TriggerHealth(each, bool(project.catalog.agents_on(each)), watermarks.get(each.name), each.name in paused, now)
        for each in project.catalog.triggers
    ]


def trigger_problems(triggers: Sequence[TriggerHealth]) -> Iterator[Problem]:
    if not any(each.active for each in triggers):
        yield Problem("paused", "no trigger is watching", "unpause a trigger or enable its agent, then deploy")
    if names := _in_state(triggers, "not deployed"):
        yield Problem("not_deployed", f"not deployed: {names}", DEPLOY)
    if names := _in_state(triggers, "paused in Prefect"):
        fix = "resume it under Deployments in the Prefect UI, or say `paused: true` in the catalog if it is meant"
        yield Problem("paused", f"paused in Prefect, so not watching: {names}", fix)
    if names := _in_state(triggers, "overdue"):
        longest = max(each.behind for each in triggers if each.state == "overdue")
        fix = "see that the server and a worker run, then read the latest triage flow run; the next tick catches up"
        yield Problem("overdue", f"ticks are overdue by {span(longest)}: {names}", fix)


def _in_state(triggers: Sequence[TriggerHealth], state: str) -> str:
    return ", ".join(each.trigger.name for each in triggers if each.state == state)


def source_problems(sources: Sequence[SourceHealth]) -> Iterator[Problem]:
    for each in sources:
        name = each.source.name
        if each.error:
            fix = "`prefect-triage check --live` tries it now; once it answers, it catches up from its cursor"
            yield Problem("source", f"source {name} is {each.state}", fix)
        elif each.known.rejected and not each.known.accepted and not each.source.paused:
            yield Problem("source", f"source {name}: {each.state}", f"`prefect-triage rejected {name}` says why")


def agent_problems(project: Project, agents: Sequence[AgentHealth]) -> Iterator[Problem]:
    catalog = project.catalog
    in_use = [*catalog.handoff_targets(), *(agent for each in catalog.triggers for agent in catalog.agents_on(each))]
    for each in agents:
        if each.agent not in in_use:
            continue
        if each.limit:
            text, _, fix = each.limit.partition("; ")
            yield Problem("limit", text, f"{fix} and deploy; its signals stay unreviewed until then")
        if (last := each.last) and last.status != "ok":
            text = f"the last run of {last.agent} ({last.name}, {clock(last.finished_at or last.at)}) {_ended(last)}"
            cure = "raise its `max_rounds`" if last.status == "exhausted" else "`prefect-triage check --live` tries it"
            yield Problem("model", text, f"{cure}; then `{rerun_command(last)}`")


def _ended(run: Run) -> str:
    return f"{'was exhausted' if run.status == 'exhausted' else 'failed'}: {run.reason}"


def delivery_problems(session: Session, project: Project, now: float) -> Iterator[Problem]:
    """Handoffs that have not started, and notices that have not arrived."""
    late = (Run.status == "pending", Run.created_at < now - GRACE)
    if waiting := session.exec(select(Run.created_at).where(*late).order_by(col(Run.id))).all():
        text = f"{counted(len(waiting), 'run')} not started after {span(now - waiting[0])}"
        yield Problem("waiting", text, "start a worker, or raise the agent's `concurrency`")
    for each in undelivered(session, project.catalog):
        text = f"{counted(each.notices, 'notice')} not sent to {each.destination.name}: {each.error}"
        yield Problem("notification", text, f"correct it; the first run after {clock(each.retry_at)} tries again")
