"""What `status` asks the Prefect server."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import WorkerFilter
from prefect.client.schemas.objects import WorkPool
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectNotFound

from ..blocks.references import api_errors
from ..catalog.compile import deployment_name, fingerprint
from ..catalog.errors import TriageError
from ..catalog.schema import Catalog
from ..core.text.masking import mask
from ..core.watch.problems import DEPLOY, Problem
from ..core.watch.project import Project
from ..tasks.links import Links
from ..tasks.shift import with_variable_cap
from .connection import connect
from .deployments import deployments_of


@dataclass
class ServerHealth:
    project: Project
    """With the daily cap that the server's Variable sets."""
    api: str | None = None
    overview: str | None = None
    workers: int | None = None
    paused: list[str] = field(default_factory=list[str])
    """The triggers that were paused in the UI."""
    problems: list[Problem] = field(default_factory=list[Problem])


def server_health(project: Project) -> ServerHealth:
    health, catalog = ServerHealth(project), project.catalog
    try:
        health.api = mask(connect())
        with api_errors(), get_client(sync_client=True) as client:
            health.project = with_variable_cap(project)
            deployed = {each.name: each for each in deployments_of(client, catalog.name)}
            health.paused = [each.name for each in catalog.triggers if _is_paused(deployed, catalog, each.name)]
            health.problems += _deployment_problems(deployed, catalog)
            if deployed:
                health.overview = Links.absolute(project).overview()
                _check_pool(client, catalog.work_pool, health)
    except TriageError as error:
        text, fix = split_advice(str(error))
        health.problems.append(Problem("server", text, fix))
    return health


def split_advice(message: str) -> tuple[str, str]:
    """Our errors read `what is wrong; what to do`."""
    for separator in ("; ", ": "):
        text, found, fix = message.rpartition(separator)
        if found:
            return text, fix
    return message, "see the server's log"


def _is_paused(deployed: dict[str, DeploymentResponse], catalog: Catalog, trigger: str) -> bool:
    deployment = deployed.get(deployment_name(catalog.name, trigger))
    return deployment is not None and (deployment.paused or not any(each.active for each in deployment.schedules))


def _deployment_problems(deployed: dict[str, DeploymentResponse], catalog: Catalog) -> Iterator[Problem]:
    names = [each.name for each in (*catalog.triggers, *catalog.handoff_targets())]
    if missing := [name for name in names if deployment_name(catalog.name, name) not in deployed]:
        yield Problem("not_deployed", f"the Prefect server has no deployment for {', '.join(missing)}", DEPLOY)
    elif any(each.version != fingerprint(catalog) for each in deployed.values()):
        yield Problem("not_deployed", "the catalog's deployments have changed since the last deploy", DEPLOY)


def _check_pool(client: SyncPrefectClient, name: str, health: ServerHealth) -> None:
    try:
        pool: WorkPool = client.read_work_pool(name)
    except ObjectNotFound:
        health.problems.append(Problem("worker", f"the work pool {name} does not exist", DEPLOY))
        return
    if pool.is_paused:
        fix = f"prefect work-pool resume {shlex.quote(name)}"
        health.problems.append(Problem("worker", f"the work pool {name} is paused", fix))
    elif any(queue.is_paused and queue.id == pool.default_queue_id for queue in client.read_work_queues(name)):
        fix = f"prefect work-queue resume default --pool {shlex.quote(name)}"
        health.problems.append(Problem("worker", f"the default queue of the work pool {name} is paused", fix))
    if pool.is_push_pool or pool.is_managed_pool:  # these need no worker
        return
    online = WorkerFilter.model_validate({"status": {"any_": ["ONLINE"]}})
    health.workers = len(client.read_workers_for_work_pool(name, worker_filter=online))
    if not health.workers:
        fix = f"prefect worker start --pool {shlex.quote(name)} --type triage"
        health.problems.append(Problem("worker", f"no worker is polling the work pool {name}", fix))
