"""The sentences that Prefect's engine wraps around a flow's own errors and output."""

import re

from ...sources.connectors.prefect_rest.records import Log, TaskRun

WARNING, ERROR = 30, 40
UNCAUGHT = ("Encountered exception during execution", "Task run failed with")
"""These start the logs that hold the traceback which ended a flow run or a task run."""
NEXT_ATTEMPT = "Received non-final state"

_PREAMBLE = re.compile(
    r"^(?:(?:Task|Flow) run (?:encountered (?:an|unexpected) exception:?|failed due to timeout:)"
    r"|Execution was interrupted by an unexpected exception:) *"
)
_RED_HERRINGS = (
    "Error encountered when computing cache key",
    "An error was encountered while running hook",
    "An error was encountered while running rollback hook",
    "Runner failed to retrieve flow",
    "Failed to emit",
)
_ROUTINE = re.compile(
    r"Finished in state|Beginning (?:sub)?flow run|View at http|Crash detected!|Engine execution |Running hook|Hook '"
    r"|Running \d+ deployment pull step|Executing deployment step|Deployment step '|All deployment steps"
    r"|(?:Flow|Task) run (?:exceeded timeout|failed due to timeout)"
    r"|Created task run|Submitt(?:ed|ing) task|Executing (?:task|flow) |Starting \w+ runner"
)
_RUN_SUFFIX = re.compile(r"-[0-9a-f]{3}$")
_CODE_HASH = re.compile(r"-[0-9a-f]{8}$")


def without_preamble(message: str) -> str:
    """Turns `Flow run encountered an exception: KeyError: 'id'` into `KeyError: 'id'`."""
    return _PREAMBLE.sub("", message).strip()


def is_red_herring(log: Log) -> bool:
    """Such a log looks alarming and has a traceback, but it never ends a run."""
    return log.message.startswith(_RED_HERRINGS)


def is_output(log: Log) -> bool:
    """Whether the flow's own code wrote it, or a program that the flow ran."""
    from_engine = log.message.startswith((*UNCAUGHT, NEXT_ATTEMPT)) or _ROUTINE.match(log.message)
    return not (from_engine or is_red_herring(log) or log.name.endswith((".worker", ".runner")))


def task_name(task: TaskRun) -> str:
    """Prefect names a run of the task `load` like `load-4f8`."""
    return task_identity(task) if task.state.child_flow_run_id else _RUN_SUFFIX.sub("", task.name)


def task_identity(task: TaskRun) -> str:
    """What the runs of one task have in common, even when they have names of their own or its code has changed."""
    return _CODE_HASH.sub("", task.task_key).rpartition(".")[2] or _RUN_SUFFIX.sub("", task.name)
