"""Tasks and subflows that fail in a Completed run. Some flows tolerate that on purpose, which their history shows."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from ....sources.connectors.prefect_rest.reader import PAGE, any_of, in_state
from ....sources.connectors.prefect_rest.records import FAILURES, FlowRun, TaskRun
from ..engine_words import task_identity
from ..recent import some_of_each
from ..survey import Survey
from .trend import completed_up_to

_ALWAYS, _NOW_AND_THEN = 3, 2
_MANY_MORE_RATIO, _MANY_MORE_BY = 3, 5


def with_failed_tasks(survey: Survey, runs: Sequence[FlowRun]) -> list[FlowRun]:
    having = {task.flow_run_id for task in _failed_tasks(survey, runs)}
    return [run for run in runs if run.id in having]


def new_failed_tasks(survey: Survey, run: FlowRun) -> list[TaskRun]:
    runs = completed_up_to(survey, run)
    tasks = _failed_tasks(survey, runs)
    counts = Counter((task_identity(task), task.flow_run_id) for task in tasks)
    return [
        task
        for task in tasks
        if task.flow_run_id == run.id and not is_tolerated([counts[task_identity(task), each.id] for each in runs])
    ]


def is_tolerated(failures: Sequence[int]) -> bool:
    """Takes how often one task failed in each Completed run, newest first."""
    streak = len(list(takewhile(bool, failures)))
    is_habit = streak >= _ALWAYS if streak == len(failures) else sum(map(bool, failures[streak:])) >= _NOW_AND_THEN
    usual = max(failures[len(failures) // 2 :])
    return is_habit and failures[0] < max(_MANY_MORE_RATIO * usual, usual + _MANY_MORE_BY)


def _failed_tasks(survey: Survey, runs: Sequence[FlowRun]) -> list[TaskRun]:
    """Leaves out those of earlier attempts, which a retry of the flow has made good."""
    attempts = {run.id: run.run_count for run in runs}

    def read(ids: list[str]) -> list[TaskRun]:
        return survey.reader.task_runs({"flow_run_id": any_of(ids)} | in_state(*FAILURES), PAGE)

    tasks = some_of_each(read, attempts, lambda task: task.flow_run_id or "")
    return [task for task in tasks if task.flow_run_run_count in (0, attempts[task.flow_run_id or ""])]
