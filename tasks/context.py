"""A flow run's hold on its project: opened, and kept alive while it works."""

import threading
import time
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Completed

from ..blocks.publish import open_published
from ..catalog.errors import StoreError
from ..core.rules.project import Project
from ..core.rules.runs.leases import renew
from .logs import run_logger

DAILY_CAP_VARIABLE = "triage_agent_daily_cap"


def flow_run_id() -> str:
    return str(flow_run.id)


def skipped(why: str) -> State[Any]:
    """The end of a flow run that found its work done or not wanted."""
    return Completed(name="Skipped", message=why)


@contextmanager
def shift(project_name: str) -> Generator[Project]:
    project = with_variable_cap(open_published(project_name))
    ended = threading.Event()
    threading.Thread(target=_keep_alive, args=(project, flow_run_id(), ended), daemon=True).start()
    try:
        yield project
    finally:
        ended.set()
        project.db.close()


def with_variable_cap(project: Project) -> Project:
    """The Prefect Variable outranks the setting. An agent's own `daily_cap` outranks both."""
    with get_client(sync_client=True) as client:
        variable = client.read_variable_by_name(DAILY_CAP_VARIABLE)
    if variable is None:
        return project
    spelled = str(variable.value).strip().removesuffix(".0")
    if not (spelled.isascii() and spelled.isdigit()):
        run_logger().warning("the Variable %s is not a whole number, so the setting applies", DAILY_CAP_VARIABLE)
        return project
    return replace(project, settings=project.settings.model_copy(update={"agent_daily_cap": int(spelled)}))


def _keep_alive(project: Project, holder: str, ended: threading.Event) -> None:
    while not ended.wait(project.settings.lease_seconds / 4):
        try:
            renew(project, holder, time.time())
        except StoreError as error:
            run_logger().warning("could not renew the lease: %s", error)
