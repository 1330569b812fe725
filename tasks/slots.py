"""Concurrency slots that no run holds.

A Prefect server keeps slot leases in memory by default. If it restarts while a run is Pending, that run takes a second
slot when it starts, and the first is never given back. A few restarts would block a deployment for good.
"""

from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import DeploymentFilter

from ..catalog.compile import TAG
from ..core.rules.project import Project
from .flow_runs import HOLDING_A_SLOT, read_flow_runs


def free_leaked_slots(project: Project) -> None:
    name = project.catalog.name
    with get_client(sync_client=True) as client:
        tagged = DeploymentFilter.model_validate({"tags": {"all_": [TAG, name]}})
        limits = {
            deployment.id: limit
            for deployment in client.read_deployments(deployment_filter=tagged)
            if (limit := deployment.global_concurrency_limit) and limit.active_slots
            if deployment.parameters.get("project") == name
        }
        holders = read_flow_runs({"deployment_id": {"any_": list(limits)}, **HOLDING_A_SLOT}) if limits else []
        for deployment_id, limit in limits.items():
            if (held := sum(flow_run.deployment_id == deployment_id for flow_run in holders)) < limit.active_slots:
                client.update_global_concurrency_limit(limit.name, GlobalConcurrencyLimitUpdate(active_slots=held))
