"""Runs agents inside a flow run, and starts what they hand off."""

import time
from collections.abc import Iterable
from functools import partial

from ..blocks.connections import connect_mcp, connect_model
from ..core.rules.project import Project
from ..core.rules.runs.execution import Host, execute
from ..core.store.tables.runs import Run
from ..core.text.escaping import one_line
from .context import flow_run_id
from .dispatch import dispatch_all
from .logs import run_logger
from .steps import async_step, step


def run_agents(project: Project, attempts: Iterable[tuple[int, int]]) -> tuple[list[Run], list[Run]]:
    """Executes each (run id, attempt). Returns those runs as they ended, and their handoffs that could not start."""
    host = Host(
        clock=time.time,
        connect_model=partial(connect_model, resolve=project.resolve),
        connect_mcp=partial(connect_mcp, resolve=project.resolve, folder=project.catalog.folder),
        step=async_step,
        flow_run_id=flow_run_id(),
    )
    own: list[Run] = []
    refused: list[Run] = []
    for run_id, attempt in attempts:
        if ended := step(f"agent run r{run_id}", partial(execute, project, run_id, attempt, host)):
            refused += [run for run in ended.handoffs if run.status == "capped"]
            refused += dispatch_all(project, ended.handoffs)
            own.append(ended.run)
            for line in filter(None, (ended.run.reason, *ended.run.results)):
                run_logger().info("%s: %s", ended.run.name, one_line(line, 500))
    return own, refused
