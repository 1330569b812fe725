"""Finds what a person means by `why TARGET`."""

import re
from urllib.parse import quote

from ....catalog.errors import UsageError, nearest
from ...sources.connectors.prefect_rest.reader import PrefectReader, any_of
from ...sources.connectors.prefect_rest.records import Deployment, Flow, FlowRun, TaskRun
from .survey import Survey, Target

_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_MOST_LISTED = 10


def find_target(reader: PrefectReader, text: str) -> Target:
    """Takes an id, a URL of Prefect's UI, `flow/deployment`, or the name of a deployment, flow or flow run."""
    text = text.strip()
    # A URL of Prefect Cloud holds the ids of the account and the workspace first.
    if (ids := _ID.findall(text.partition("?")[0])) and ("://" in text or text == ids[0]):
        found = _by_id(reader, ids[-1])
    else:
        found = _by_name(reader, text)
    if found:
        return found
    survey = Survey(reader, 0)
    survey.learn_flow_names(deployment.flow_id for deployment in survey.deployments)
    meant = nearest(text, (survey.entity(deployment).key for deployment in survey.deployments))
    hint = f"; did you mean {meant!r}?" if meant else ""
    raise UsageError(f"the Prefect server at {reader.host} has no flow run, deployment or flow {text!r}{hint}")


def _by_id(reader: PrefectReader, id: str) -> Target | None:
    if run := reader.one(FlowRun, f"/flow_runs/{id}"):
        return Target(run=run)
    if deployment := reader.one(Deployment, f"/deployments/{id}"):
        return Target(deployment=deployment)
    if flow := reader.one(Flow, f"/flows/{id}"):
        return Target(flow=flow)
    task = reader.one(TaskRun, f"/task_runs/{id}")
    return _by_id(reader, task.flow_run_id) if task and task.flow_run_id else None


def _by_name(reader: PrefectReader, name: str) -> Target | None:
    named = {"name": any_of([name])}
    flow_name, _, deployment_name = name.partition("/")
    if flow_name and deployment_name:
        path = f"/deployments/name/{quote(flow_name, safe='')}/{quote(deployment_name, safe='')}"
        if deployment := reader.one(Deployment, path):
            return Target(deployment=deployment)
    if flows := reader.filter(Flow, "/flows/filter", 1, flows=named):
        return Target(flow=flows[0])
    if len(deployments := reader.filter(Deployment, "/deployments/filter", _MOST_LISTED, deployments=named)) > 1:
        choices = ", ".join(sorted(Survey(reader, 0).entity(deployment).key for deployment in deployments))
        raise UsageError(f"several deployments are named {name!r}; choose one, such as {choices}")
    if deployments:
        return Target(deployment=deployments[0])
    # Run names can repeat, and then the run that ended last is meant.
    runs = reader.flow_runs(named, _MOST_LISTED)
    return Target(run=max(runs, key=lambda run: (run.end_time or 0, run.state.timestamp))) if runs else None
