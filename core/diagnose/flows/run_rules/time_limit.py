"""Runs that Prefect ended at their `timeout_seconds`. A TimeoutError of the code's own is an ordinary error."""

import re
from statistics import median

from ....model.diagnosis import CauseKind, Retry
from ....text.format import span
from ..engine_words import task_name
from ..failed_run import FailedRun, RunCause
from ..real_error import last_traceback, real_error

_EXCEEDED = re.compile(r"(Flow|Task) run exceeded timeout of ([\d.]+) second\(s\)")
_SCOPE = "Scope timed out"
"""What a flow says when it passes on the time-out of one of its tasks."""
_NEAR_THE_LIMIT = 0.7
_RECENT_RUNS = 3


def time_limit_passed(failed: FailedRun) -> RunCause | None:
    task = failed.interrupted_task
    if not (found := _EXCEEDED.match(failed.run.state.message)):
        error = real_error(failed)
        ended_it = error and (_SCOPE in error.quote or _EXCEEDED.match(error.quote))
        task = next((task for task in failed.failed_tasks if _EXCEEDED.match(task.state.message)), None)
        if not (ended_it and task and (found := _EXCEEDED.match(task.state.message))):
            return None
    limit, is_flows = float(found[2]), found[1] == "Flow"
    slow = f"task {task_name(task)}" if task else failed.name
    what = f"{'it' if is_flows else slow} ran past its time limit of {span(limit) if limit >= 1 else f'{limit}s'}"
    what += f", in {slow}" if task and is_flows else ""
    took = [run.total_run_time for run in failed.history if run.has_completed]
    step, retry = f"Find what {slow} waits for or why it has slowed, before raising timeout_seconds.", Retry.UNKNOWN
    if is_flows and took and median(took[:_RECENT_RUNS]) >= _NEAR_THE_LIMIT * limit:
        step = (
            f"Raise timeout_seconds of {failed.name}, or speed up {slow}: its last good runs were near the limit too."
        )
        retry = Retry.NO
    detail = f"Its runs usually take {span(max(median(took), 1))}." if took else ""
    stopped = last_traceback(log for log in failed.logs if log.task_run_id == (task and task.id))
    where, traceback = (stopped.where, stopped.traceback) if stopped else (None, None)
    return RunCause(CauseKind.TIMEOUT, what, step, retry, found[0], where, traceback, task, detail=detail)
