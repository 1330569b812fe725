"""What a failure hits next: the runs above it, and the deployments that it would have started."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, cast

from ...sources.connectors.prefect_rest.reader import any_of
from ...sources.connectors.prefect_rest.records import Automation, Deployment, FlowRun, TaskRun
from .survey import Survey

DEEPEST = 5
_MOST_CHILDREN = 50
_COMPLETED = "prefect.flow-run.Completed"


def parents_of(survey: Survey, run: FlowRun) -> list[FlowRun]:
    """Nearest first."""
    found: list[FlowRun] = []
    while run.parent_task_run_id and len(found) < DEEPEST:
        task = survey.reader.one(TaskRun, f"/task_runs/{run.parent_task_run_id}")
        if not (parent := task and task.flow_run_id and survey.reader.one(FlowRun, f"/flow_runs/{task.flow_run_id}")):
            break
        found.append(run := parent)
    return found


def not_started(survey: Survey, failed: Sequence[FlowRun], last_good: FlowRun | None) -> list[Deployment]:
    """The deployments that wait for the failed runs, and those that the last good run started but the first did not."""
    usual = _started_by(survey, last_good) if last_good else []
    ids = [id for id in usual if id not in _started_by(survey, failed[0])] if usual else []
    for run in failed:
        ids += _waiting_for(survey, run.flow_id, survey.deployment(run.deployment_id))
    found: dict[str, Deployment] = {}
    for id in ids:  # The list grows, since what waits for a deployment that is not started is not started either.
        if id not in found and all(id != run.deployment_id for run in failed) and (next_one := survey.deployment(id)):
            found[id] = next_one
            ids += _waiting_for(survey, next_one.flow_id, next_one)
    return list(found.values())


def _started_by(survey: Survey, run: FlowRun) -> list[str]:
    which = {"parent_flow_run_id": any_of([run.id]), "deployment_id": {"is_null_": False}}
    return list({child.deployment_id or "": None for child in survey.reader.flow_runs(which, _MOST_CHILDREN)})


def _waiting_for(survey: Survey, flow_id: str, deployment: Deployment | None) -> Iterator[str]:
    if not survey.automations:
        return
    related = [_resource("flow", flow_id, survey.flow_name(flow_id))]
    related += [_resource("deployment", deployment.id, deployment.name)] if deployment else []
    for automation in survey.automations:
        if starts_after(automation, related):
            yield from (id for action in automation.actions if (id := _deployment_to_run(action)))


def _resource(role: str, id: str, name: str) -> dict[str, str]:
    return {"prefect.resource.role": role, "prefect.resource.id": f"prefect.{role}.{id}", "prefect.resource.name": name}


def _deployment_to_run(action: Mapping[str, Any]) -> str | None:
    return action.get("deployment_id") if action.get("type") == "run-deployment" else None


def starts_after(automation: Automation, related: Sequence[Mapping[str, str]]) -> bool:
    """Whether it fires when a run with these related resources completes. One that fires for any run does not count."""

    def waits(trigger: Mapping[str, Any]) -> bool:
        wanted: list[Mapping[str, Any]] = [each for each in _listed(trigger.get("match_related")) if each]
        is_about_it = wanted and all(any(_matches(each, resource) for resource in related) for each in wanted)
        on_success = trigger.get("posture") != "Proactive" and _COMPLETED in trigger.get("expect", ())
        on_failure = "prefect.flow-run.Failed" in trigger.get("expect", ())
        return bool(is_about_it and on_success and not on_failure) or any(map(waits, trigger.get("triggers", ())))

    return automation.enabled and waits(automation.trigger)


def _matches(wanted: Mapping[str, Any], resource: Mapping[str, str]) -> bool:
    return all(
        any(fnmatchcase(resource.get(label, ""), pattern) for pattern in _listed(patterns))
        for label, patterns in wanted.items()
    )


def _listed(value: Any) -> list[Any]:
    return cast(list[Any], value) if isinstance(value, list) else [value]
