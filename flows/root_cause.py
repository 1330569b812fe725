"""The flow behind each handoff target's deployment."""

import time
from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.states import Completed

from ..catalog.compile import ROOT_CAUSE_FLOW
from ..catalog.errors import UsageError
from ..core.rules.records import number_in
from ..tasks.agent import run_agents
from ..tasks.context import working_on
from ..tasks.publish.announce import announce
from ..tasks.publish.run_state import finish


@flow(name=ROOT_CAUSE_FLOW, persist_result=False, retries=0)
def root_cause(project: str, agent: str, run: str, attempt: int = 1) -> State[Any]:
    """Runs an agent on the finding that was handed to it.

    Args:
        project: The catalog's name.
        agent: The agent's name.
        run: The stored run, such as r12. A handoff or `prefect-triage rerun` makes it.
        attempt: Which attempt at `run` this is.
    """
    return carry_out(project, run, attempt)


def carry_out(project: str, run: str, attempt: int) -> State[Any]:
    if (run_id := number_in(run, "r")) is None:
        raise UsageError(f"{run!r} is not a run, such as r12")
    with working_on(project) as opened:
        own, refused = run_agents(opened, [(run_id, attempt)])
        announce(opened, [*own, *refused], time.time())
        stale = f"{run} has ended or belongs to another attempt; repeat it with `prefect-triage rerun {run}`"
        return finish(opened, own) if own else Completed(name="Skipped", message=stale)
