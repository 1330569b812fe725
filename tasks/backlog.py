"""A gap between ticks: judged if it was an outage, skipped if someone had paused the deployment."""

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun

from ..catalog.triggers import Trigger
from ..core.rules.project import Project
from ..core.rules.watermarks import boundary, skip_pause, watermark_of
from ..core.text.format import iso
from .flow_runs import MOST_PAGES, api_may_fail, delete_flow_runs, read_flow_runs
from .logs import run_logger

DEPLOY_TAKES_S = 60


def skip_paused_time(project: Project, trigger: Trigger, tick: FlowRun, until: float) -> None:
    """Prefect records no pause, but leaves traces: a changed deployment, and no runs although a worker was there.

    Without all three the gap is judged, which is the safe side.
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


def drop_late_ticks(tick: FlowRun, until: float) -> None:
    """The catch-up run has judged their windows, so they would each start a process to find nothing."""
    with api_may_fail("remove late ticks"):
        late = {
            "state": {"name": {"any_": ["Late"]}},
            "expected_start_time": {"before_": iso(until)},
        }
        for _ in range(MOST_PAGES):
            waiting = read_flow_runs({"deployment_id": {"any_": [tick.deployment_id]}, **late})
            if not (scheduled := [run for run in waiting if run.auto_scheduled]):
                return
            delete_flow_runs(scheduled)
