"""A new run on an earlier run's input."""

from ....catalog.errors import UsageError
from ...store.tables.runs import UNFINISHED, Run, deciding
from ..admission import admit, new_run
from ..project import Project
from ..records import find_run

_INPUT = {
    "trigger",
    "parent_id",
    "from_agent",
    "depth",
    "label",
    "key",
    "incident_id",
    "start",
    "at",
    "horizon",
    "pinned",
}
_HANDED = {"briefing", "signals", "tracked_ids", "handed_id"}


def rerun(project: Project, name: str, max_rounds: int | None, now: float) -> Run:
    """No cooldown applies, since a person asked; the daily cap, the budget and "already running" do."""
    with deciding(project.db) as session:
        first = find_run(session, name)
        if first.status in UNFINISHED:
            raise UsageError(f"{first.name} is still {first.status}")
        agent = project.catalog.agent(first.agent)
        same = first.model_dump(include=_INPUT | _HANDED)
        run = new_run(project, agent, now, woken_by="manual", rerun_of=first.rerun_of or first.id, **same)
        run.max_rounds = max_rounds or agent.round_limit
        return admit(session, project, run, now)
