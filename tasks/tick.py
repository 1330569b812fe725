"""The steps of a tick, up to the agents."""

import time
from functools import partial

from prefect.context import FlowRunContext
from prefect.events import emit_event

from ..catalog.compile import TICK_EVENT, trigger_resource
from ..catalog.triggers import Trigger
from ..core.rules.project import Project
from ..core.rules.runs.lineage import post_findings
from ..core.rules.sightings import Lookout
from ..core.rules.tick import Judged, Tick, judge
from ..core.sources.pull import is_pulled, pull
from .backlog import drop_late_ticks, skip_paused_time
from .context import flow_run_id
from .steps import step


def judge_windows(project: Project, trigger: Trigger, at: float | None) -> Judged:
    """A run that the scheduler made judges every window that is due; any other is a manual tick."""
    context = FlowRunContext.get()
    scheduled = context.flow_run if context and context.flow_run and context.flow_run.auto_scheduled else None
    now = time.time()
    until = now if at is None else at
    if scheduled and scheduled.expected_start_time:
        until = max(now, scheduled.expected_start_time.timestamp())  # a worker's clock may be a little behind
        skip_paused_time(project, trigger, scheduled, until)
    unreachable = _pull_sources(project, trigger, now)
    post_findings(project, now)
    tick = Tick(trigger, until, now, not scheduled, at is not None, unreachable, flow_run_id())
    judged = step("judge windows", partial(judge, Lookout(project), tick))
    if scheduled:
        emit_event(TICK_EVENT, {"prefect.resource.id": trigger_resource(project.catalog, trigger.name)})
        if judged.windows > 1:
            drop_late_ticks(scheduled, until)
    return judged


def _pull_sources(project: Project, trigger: Trigger, now: float) -> dict[str, str]:
    """Why each source that could not be read was not."""
    catalog = project.catalog
    if not catalog.agents_on(trigger):
        return {}
    errors = {
        source.name: step(f"pull {source.name}", partial(pull, source, catalog, project.events, project.resolve, now))
        for source in catalog.sources
        if source.name in trigger.sources and is_pulled(source) and not source.paused
    }
    return {source: error for source, error in errors.items() if error}
