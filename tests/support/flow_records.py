"""Typed records of Prefect's API, for testing the rules without a server."""

from itertools import count

from prefect_triage.core.diagnose.flows.failed_run import FailedRun
from prefect_triage.core.sources.connectors.prefect_rest.records import Deployment, FlowRun, Log, State, TaskRun

_ids = count()


def flow_run(kind="FAILED", message="", at=0, **fields):
    state = State(type=kind, name=kind.title(), message=message, timestamp=at)
    return FlowRun(**{"id": f"run-{next(_ids)}", "name": "brave-otter", "run_count": 1, "state": state} | fields)


def task_run(name, message="", kind="FAILED", at=0):
    return TaskRun(id=name, name=f"{name}-4f8", state=State(type=kind, message=message, timestamp=at))


def log(message, level=40, task=None):
    return Log(name="prefect.flow_runs", message=message, level=level, task_run_id=task)


def uncaught(error, code="work()", task=None):
    """The log in which the engine reports an exception."""
    lead = "Task run failed with exception" if task else "Encountered exception during execution"
    frame = f'  File "/opt/flows/pipes.py", line 7, in {task or "main"}\n    {code}'
    return log(f"{lead}: Error()\nTraceback (most recent call last):\n{frame}\n{error}", task=task)


def failed_run(message, kind="FAILED", logs=(), tasks=(), history=(), steps=(), **fields):
    deployment = Deployment(id="d", name="prod", entrypoint="pipes.py:main", pull_steps=list(steps))
    run = flow_run(kind, message, **fields)
    return FailedRun(run, "orders/prod", deployment, tuple(tasks), tuple(logs), tuple(history), "prefect:4200")
