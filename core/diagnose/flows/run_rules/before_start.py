"""Runs whose code never started."""

import re
from typing import Any

from ....model.diagnosis import CauseKind, Retry
from ....model.entity import Entity
from ...known_errors import explain
from ..engine_words import ERROR, is_red_herring
from ..failed_run import FailedRun, RunCause
from ..real_error import RealError, last_traceback
from .raised import explained

_MISMATCH = re.compile(r"Function expects parameters (\[.*?\]) but was provided with parameters (\[.*?\])")
_INVALID = re.compile(r"^ - ([\w.]+): (.+)", re.MULTILINE)
_UNBOUND = re.compile(r"Error binding parameters for function '\w+': (.+)")
_STEP = re.compile(r"(?:Executing deployment step: |Encountered error while running )(?:\w+\.)*(\w+)")
_CLONE = re.compile(r"Failed to (?:clone|pull) repository '([^']+)'(?: \(branch '([^']+)'\))?")
_NO_PROCESS = "Child exited without calling task_status.started()"
"""All that a process worker logs when it cannot start the command."""
_NO_NETWORK = "Check your network"
"""Prefect replaces git's own words with a hint, to keep tokens out of the logs."""
_REFUSED = ("Check that your credentials", "Check your SSH key")


def parameters_do_not_fit(failed: FailedRun) -> RunCause | None:
    if failed.has_started:
        return None
    text = "\n".join(failed.messages)
    if found := _MISMATCH.search(text):
        what = f"it is given the parameters {found[2]}, but its flow takes {found[1]}"
        step = f"Redeploy {failed.name} so that it matches the flow's signature {found[1]}, or correct what starts it."
    elif "invalid parameters" in text and (found := _INVALID.search(text)):
        what = f"the parameter {found[1]} is not valid: {found[2]}"
        step = f"Correct {found[1]} in the deployment, schedule or automation that starts {failed.name}."
    elif found := _UNBOUND.search(text):
        what = f"its parameters do not fit its flow: {found[1]}"
        step = f"Redeploy {failed.name} with the parameters that its flow now takes: {found[1]}"
    else:
        return None
    step += " A retry would keep the same parameters."
    return RunCause(CauseKind.CONFIGURATION, what, step, Retry.NO, found[0].lstrip(" -"))


def submission_failed(failed: FailedRun) -> RunCause | None:
    if failed.has_started or not (line := failed.line_with("Failed to submit flow run", "Flow run could not start")):
        return None
    error = last_traceback(failed.logs) or RealError(line.partition(": ")[2] or line)
    known, pool = explain(error.quote, error.context), failed.run.work_pool_name
    place = f"work pool {pool}" if pool else "its runner"
    step = f'Check the job template and the infrastructure of {place}, which give "{error.quote}".'
    what = f"{place} cannot start it: {error.quote}"
    if _NO_PROCESS in error.quote:
        what = f"{place} cannot start its process"
        step = f"Check that the command and the working_dir of {failed.name} exist on the workers of {place}."
    # Advice about a bug or about data would be advice about the worker's code, not the team's.
    elif known.kind not in (CauseKind.CODE, CauseKind.DATA, CauseKind.UNKNOWN):
        step = f"Look at {place}. {known.next_step}"
    return RunCause(
        CauseKind.INFRASTRUCTURE,
        what,
        f"{step} None of the flow's code ran, so it is safe to run again.",
        known.retry,
        error.quote,
        origin=Entity("work_pool", pool) if pool else None,
    )


def flow_cannot_load(failed: FailedRun) -> RunCause | None:
    logs = [log for log in failed.logs if "trying to load flow" in log.message.partition("\n")[0]]
    if failed.has_started or not (error := last_traceback(logs)):
        return None
    entrypoint = failed.deployment and failed.deployment.entrypoint
    file, _, function = (entrypoint or "").rpartition(":")
    is_missing = "No such file" in error.quote and file in error.quote
    is_renamed = "MissingFlowError" in f"{error.quote}{error.context}" or f"attribute '{function}'" in error.quote
    if entrypoint and not error.where and (is_missing or is_renamed):
        step = f"Correct the entrypoint {entrypoint} of {failed.name}, or put that code where the worker runs it."
        what = f"its entrypoint {entrypoint} is not found"
        return RunCause(CauseKind.CONFIGURATION, what, step, Retry.NO, error.quote)
    return explained(failed, error, "its code cannot be imported: ")


def pull_step_failed(failed: FailedRun) -> RunCause | None:
    steps = failed.deployment.pull_steps if failed.deployment else []
    errors = [log for log in failed.logs if log.level >= ERROR and not is_red_herring(log)]
    if failed.has_started or not errors or failed.line_with("All deployment steps completed"):
        return None
    text = "\n".join(failed.messages)
    if clone := _CLONE.search(text):
        return _clone_failed(failed, clone[1], clone[2], failed.line_with(clone[0]) or clone[0])
    named = _STEP.search(text)
    # A process worker logs only the step's error, in the name of the run itself.
    if not (named or (steps and errors[0].name == "prefect.flow_runs" and "Traceback" not in errors[0].message)):
        return None
    error = last_traceback(errors) or RealError(errors[0].message.strip(), errors[0].message)
    step = named[1] if named else " or ".join(_step_names(steps))
    return explained(failed, error, f"its pull step {step} fails: ")


def _step_names(steps: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name.rpartition(".")[2] for step in steps for name in step))


def _clone_failed(failed: FailedRun, repository: str, branch: str | None, line: str) -> RunCause:
    known = explain(line)
    kind, retry = CauseKind.CONFIGURATION, Retry.NO
    of_branch = f" and its branch {branch}" if branch else ""
    step = f"Check that {repository}{of_branch} can be found, and that the git_clone step's token may read it."
    if _NO_NETWORK in line or known.kind is CauseKind.DEPENDENCY:
        kind, retry = CauseKind.DEPENDENCY, Retry.YES
        step = f"Check that the worker can reach {repository}, then run it again."
    elif known.kind is CauseKind.CREDENTIALS or any(hint in line for hint in _REFUSED):
        kind, step = CauseKind.CREDENTIALS, f"Renew the token or key with which git_clone reads {repository}."
    elif "stale working directory" in line:
        step = f"Remove the folder that an earlier clone of {repository} left on the worker."
    what = f"its pull step git_clone cannot clone {repository}" + (f" (branch {branch})" if branch else "")
    return RunCause(kind, what, step, retry, line, origin=Entity("repository", repository))
