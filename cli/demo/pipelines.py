"""The shop's own Prefect flows, which go wrong for real. The demo copies this file to its folder and runs it there."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from prefect import Flow, flow, get_client, task
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.context import FlowRunContext
from prefect.flow_engine import run_flow
from prefect.states import Late, Pending


def parse_amount(text: str) -> float:
    return float(text)


@task
def total_invoices(amounts: list[str]) -> float:
    try:
        return sum(map(parse_amount, amounts))
    except ValueError as error:
        raise RuntimeError("the batch could not be processed") from error


@flow
def invoices() -> None:
    """Version 2.0.0 began to take invoices from the German shop."""
    run = (context := FlowRunContext.get()) and context.flow_run
    total_invoices(["8.00", "12,50 EUR" if run and run.deployment_version == "2.0.0" else "12.50"])


@task
def query_revenue() -> list[Any]:
    with closing(sqlite3.connect(":memory:")) as warehouse:
        warehouse.execute("CREATE TABLE orders (id INTEGER, amount_cents INTEGER)")
        return warehouse.execute("SELECT sum(amount) FROM orders").fetchall()


@flow
def revenue_report() -> None:
    query_revenue()


@flow
def stock_sync() -> None:
    """It never gets to run, since its work pool is paused."""


def main() -> None:
    with get_client(sync_client=True) as client:

        def deploy(code: Flow[..., Any], **options: Any) -> UUID:
            return client.create_deployment(client.create_flow(code), name="prod", **options)

        # A worker would spend seconds on starting each run, so the engine is given them directly.
        for code, version in ((invoices, "1.4.2"), (invoices, "2.0.0"), (revenue_report, "3.1")):
            run = client.create_flow_run_from_deployment(deploy(code, version=version), state=Pending())
            run_flow(code, flow_run=run, return_type="state")

        client.create_work_pool(WorkPoolCreate(name="warehouse", type="process", is_paused=True))
        late = Late(scheduled_time=datetime.now(UTC) - timedelta(minutes=20))
        client.create_flow_run_from_deployment(deploy(stock_sync, work_pool_name="warehouse"), state=late)


if __name__ == "__main__":
    main()
