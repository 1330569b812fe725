"""Runs that complete only after more and more retries, which is how a dependency looks before it fails for good."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import mean

from ....model.diagnosis import CauseFacts, CauseKind
from ....model.finding import Finding
from ....sources.connectors.prefect_rest.records import FlowRun, Log, TaskRun
from ....text.format import number
from ...known_errors import explain
from ..engine_words import task_name
from ..survey import Survey
from .trend import Shift, completed_up_to, find_shift, finding_of, logs_with

_RETRY = re.compile(r"Task run failed with \w+: (.*) - Retry \d+/\d+ will start", re.DOTALL)
_RATIO, _FEWEST_RUNS, _FEWEST_RETRIES = 3, 2, 4


def _retry_logs(survey: Survey, runs: Sequence[FlowRun]) -> list[Log]:
    """The API cannot filter task runs by how often they ran, but each retry is logged."""
    return [log for log in logs_with(survey, runs, [" - Retry "]) if _RETRY.match(log.message)]


def suspects(survey: Survey, latest: Sequence[FlowRun]) -> list[FlowRun]:
    counts = _retries(latest, _retry_logs(survey, latest))
    return sorted((run for run in latest if counts[run.id]), key=lambda run: -counts[run.id])


def _retries(runs: Sequence[FlowRun], logs: Sequence[Log]) -> Counter[str]:
    return Counter(log.flow_run_id or "" for log in logs) + Counter({run.id: run.run_count - 1 for run in runs})


def growth(runs: Sequence[FlowRun], retries: Sequence[int]) -> Shift | None:
    shift = find_shift(runs, retries, lambda value, usual: value >= max(1, _RATIO * mean(usual)))
    lasts = shift and len(shift.runs) >= _FEWEST_RUNS and sum(retries[: len(shift.runs)]) >= _FEWEST_RETRIES
    return shift if lasts else None


def examine(survey: Survey, run: FlowRun) -> Finding | None:
    runs = completed_up_to(survey, run)
    logs = _retry_logs(survey, runs)
    counts = _retries(runs, logs)
    if not (shift := growth(runs, [counts[each.id] for each in runs])):
        return None
    what = f"needs more and more retries: {counts[run.id]} in its last run, where {number(shift.usual)} is usual"
    last = next((log for log in reversed(logs) if log.flow_run_id == run.id), None)
    if not (last and (found := _RETRY.match(last.message))):
        step = f"Read why the first attempts of run {run.name} failed, before the flow runs out of retries."
        return finding_of(survey, shift, what, step, CauseFacts(CauseKind.UNKNOWN))
    task = survey.reader.one(TaskRun, f"/task_runs/{last.task_run_id}") if last.task_run_id else None
    known, where = explain(found[1]), task and f"task {task_name(task)}"
    step = f'Find out why {where or "a task"} keeps getting "{found[1][:200]}", before it runs out of retries.'
    return finding_of(
        survey, shift, what + (f", in {where}" if where else ""), step, CauseFacts(known.kind, found[1], where)
    )
