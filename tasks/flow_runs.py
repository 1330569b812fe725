"""Reading and removing flow runs through the Prefect API."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from typing import Any

import httpx
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import PrefectException

from ..core.text.masking import mask
from .logs import run_logger

BULK_LIMIT = 50
"""The most that Prefect deletes in one request."""
MOST_PAGES = 50
HOLDING_A_SLOT: dict[str, Any] = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}


@contextmanager
def api_may_fail(what: str) -> Generator[None]:
    """For work that a later tick will do if this one cannot."""
    try:
        yield
    except (httpx.HTTPError, PrefectException) as error:
        run_logger().warning("could not %s, so a later tick will: %s", what, mask(repr(error)))


def read_flow_runs(matching: dict[str, Any]) -> list[FlowRun]:
    """The earliest 200, which is the server's page."""
    with get_client(sync_client=True) as client:
        chosen = FlowRunFilter.model_validate(matching)
        return client.read_flow_runs(flow_run_filter=chosen, sort=FlowRunSort.EXPECTED_START_TIME_ASC)


def delete_flow_runs(flow_runs: Sequence[FlowRun]) -> None:
    """Leaves alone any that has moved to another kind of state since it was read."""
    states = {"type": {"any_": list({flow_run.state_type for flow_run in flow_runs})}}
    with get_client(sync_client=True) as client:
        for first in range(0, len(flow_runs), BULK_LIMIT):
            ids = {"any_": [flow_run.id for flow_run in flow_runs[first : first + BULK_LIMIT]]}
            chosen = FlowRunFilter.model_validate({"id": ids, "state": states}).model_dump(mode="json")
            client.request("POST", "/flow_runs/bulk_delete", json={"flow_runs": chosen, "limit": BULK_LIMIT})  # pyright: ignore[reportArgumentType]
