"""A tick up to the point where agents start: pulls its sources and judges the windows that are due."""

import time

from prefect import task
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.events import emit_event
from prefect.runtime import flow_run

from ..catalog.compile import TICK_EVENT, trigger_resource
from ..catalog.triggers import Trigger
from ..core.rules.examination import examine, is_due, is_examined
from ..core.rules.finder import SignalFinder
from ..core.rules.project import Project
from ..core.rules.runs.lineage import post_findings
from ..core.rules.tick import Judged, Tick, judge
from ..core.rules.watermarks import boundary, skip_pause, watermark_of
from ..core.sources.pull import is_pulled, pull
from ..core.text.format import iso
from .context import TASK_OPTIONS, quoted, run_logger
from .flow_runs import api_may_fail, delete_flow_runs, read_flow_runs

DEPLOY_TAKES_S = 60


def run_tick(project: Project, trigger: Trigger, at: float | None) -> Judged:
    """A run that the scheduler made judges every window that is due. Any other is a manual tick."""
    context = FlowRunContext.get()
    scheduled = context.flow_run if context and context.flow_run and context.flow_run.auto_scheduled else None
    now = time.time()
    until = now if at is None else at
    if scheduled and scheduled.expected_start_time:
        until = max(now, scheduled.expected_start_time.timestamp())  # a worker's clock may be a little behind
        skip_paused_time(project, trigger, scheduled, until)
    watched = trigger.sources if project.catalog.agents_on(trigger) else []
    pulled = [each.name for each in project.catalog.sources if is_pulled(each) and not each.paused]
    unreachable = {
        name: error for name in pulled if name in watched and (error := pull_source(quoted(project), name, now))
    }
    for source in (each for each in project.catalog.sources if each.name in pulled and each.name in watched):
        if is_examined(source) and source.name not in unreachable and (not scheduled or is_due(project, source, now)):
            examine_source(quoted(project), source.name, now)
    post_findings(project, now)
    tick = Tick(trigger, until, now, not scheduled, at is not None, unreachable, flow_run.id)
    judged = judge_windows(quoted(project), quoted(tick))
    if scheduled:
        emit_event(TICK_EVENT, {"prefect.resource.id": trigger_resource(project.catalog, trigger.name)})
        if judged.windows > 1:
            _drop_late_ticks(scheduled, until)
    return judged


@task(task_run_name="pull {source}", **TASK_OPTIONS)
def pull_source(project: Project, source: str, now: float) -> str | None:
    """Returns why the source could not be read, or None if it could."""
    return pull(project.catalog.source(source), project.catalog, project.events, project.resolve, now)


@task(task_run_name="examine {source}", **TASK_OPTIONS)
def examine_source(project: Project, source: str, now: float) -> None:
    if reason := examine(project, project.catalog.source(source), now):
        run_logger().warning("Could not examine %s: %s", source, reason)


@task(task_run_name="judge windows", **TASK_OPTIONS)
def judge_windows(project: Project, tick: Tick) -> Judged:
    return judge(SignalFinder(project), tick)


def skip_paused_time(project: Project, trigger: Trigger, tick: FlowRun, until: float) -> None:
    """Skips the gap since the last tick if someone had paused the deployment. A gap from an outage is judged.

    Prefect does not record pauses. We infer one only when the deployment was changed during the gap, a worker was
    online all along, and yet no run was scheduled.
    """
    watermark = watermark_of(project, trigger)
    if not watermark or not tick.deployment_id or boundary(trigger, until) - watermark.judged_to < 2 * trigger.step:
        return
    with api_may_fail("look for a pause"), get_client(sync_client=True) as client:
        deployment = client.read_deployment(tick.deployment_id)
        changes = [entry.updated.timestamp() for entry in (deployment, *deployment.schedules) if entry.updated]
        if max(changes) <= max(watermark.judged_to, (watermark.deployed_at or 0) + DEPLOY_TAKES_S):
            return
        # Pausing also deletes Late runs, so only a worker that was there all along tells it from an outage.
        workers = client.read_workers_for_work_pool(project.catalog.work_pool)
        starts = [worker.created.timestamp() for worker in workers if worker.created and worker.status == "ONLINE"]
        if min(starts, default=until) > watermark.judged_to + trigger.step:
            return
        since = {"expected_start_time": {"after_": iso(watermark.judged_to + 1)}}
        later = read_flow_runs({"deployment_id": {"any_": [tick.deployment_id]}, **since})
        slots = [run.expected_start_time.timestamp() for run in later if run.auto_scheduled and run.expected_start_time]
        if slots and slots[0] > watermark.judged_to + trigger.step:
            run_logger().info(
                "Paused from %s to %s; that time is not judged.", iso(watermark.judged_to), iso(slots[0] - trigger.step)
            )
            skip_pause(project, trigger, slots[0] - trigger.step)


def _drop_late_ticks(tick: FlowRun, until: float) -> None:
    """After a catch-up, the late ticks would each start a process only to find their window judged."""
    late = {"state": {"name": {"any_": ["Late"]}}, "expected_start_time": {"before_": iso(until)}}
    with api_may_fail("remove late ticks"):
        delete_flow_runs({"deployment_id": {"any_": [tick.deployment_id]}, **late}, lambda run: run.auto_scheduled)
