"""How long `why` takes on a large Prefect server, and how many requests it makes.

    python benchmarks/why.py [--deployments 500] [--runs 50000] [--failing 50] [--repeats 3]

It starts a real server on loopback, and writes the history straight into its SQLite database. Each deployment runs
hourly. Each run has parameters, a task run and three logs, and about one in a hundred has failed and passed again.
"""

import argparse
import json
import os
import random
import sqlite3
import statistics
import subprocess
import time
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

from harness import COMMAND, scratch, seconds

from prefect_triage.core.diagnose.flows.diagnosis import diagnose_flows
from prefect_triage.core.diagnose.flows.survey import WHOLE_SERVER
from prefect_triage.core.diagnose.flows.target import find_target
from prefect_triage.core.sources.connectors.prefect_rest.profile import Connection
from prefect_triage.core.sources.connectors.prefect_rest.reader import open_reader
from support.prefect_server import PrefectServer

HOUR, FAILING_RUNS, PASSING_FAILURES = 3600, 3, 0.01
TRACEBACK = """Task run failed with exception: KeyError('column_{0}')
Traceback (most recent call last):
  File "/opt/flows/pipes.py", line 24, in load
    return row["column_{0}"]
KeyError: 'column_{0}'"""


def stamp(at: float) -> str:
    """SQLite holds times in this form, and durations as times after the epoch."""
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S.%f")


class History:
    def __init__(self) -> None:
        self.rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.chance = random.Random(0)

    def add(self, table: str, at: float, **columns: Any) -> str:
        self.rows[table].append(row := {"id": str(uuid4()), "created": stamp(at), "updated": stamp(at)} | columns)
        return row["id"]

    def add_deployment(self, number: int, runs: int, is_failing: bool, now: float) -> str:
        """Returns the id of its last run."""
        last, usual_s = now - self.chance.uniform(600, 1800), self.chance.uniform(5, 300)
        made = last - runs * HOUR + 60
        flow = self.add("flow", made, name=f"flow-{number}")
        deployment = self.add("deployment", made, name="prod", flow_id=flow, entrypoint="pipes.py:main")
        schedule = {"interval": HOUR, "anchor_date": datetime.fromtimestamp(last, UTC).isoformat(), "timezone": "UTC"}
        self.add("deployment_schedule", made, deployment_id=deployment, schedule=json.dumps(schedule), active=1)
        for age in reversed(range(runs)):
            is_broken = is_failing and age < FAILING_RUNS
            fails = is_broken or (age > 0 and self.chance.random() < PASSING_FAILURES)
            columns = {
                "flow_id": flow,
                "deployment_id": deployment,
                "deployment_version": "2.0.0" if is_broken else "1.4.2",
                "parameters": json.dumps({"hour": stamp(last - age * HOUR), "region": "eu"}),
            }
            run = self.add_run(number, last - age * HOUR, usual_s * self.chance.uniform(0.7, 1.4), fails, columns)
        return run

    def add_run(self, number: int, at: float, took: float, fails: bool, columns: dict[str, Any]) -> str:
        name, end = "Failed" if fails else "Completed", at + took
        times = {"expected_start_time": stamp(at), "start_time": stamp(at), "end_time": stamp(end)}
        shared = times | {"total_run_time": stamp(took), "run_count": 1, "state_type": name.upper(), "state_name": name}
        message = f"run encountered an exception: KeyError: 'column_{number}'" if fails else None
        state = {"type": name.upper(), "name": name, "timestamp": stamp(end)}
        run_state, task_state = str(uuid4()), str(uuid4())
        run = self.add("flow_run", at, name=f"run-{run_state[:8]}", state_id=run_state, **shared, **columns)
        of_task = {"task_key": "load-0a1b2c3d", "dynamic_key": "0", "flow_run_run_count": 1, "state_id": task_state}
        task = self.add("task_run", at, name="load-4f8", flow_run_id=run, **of_task, **shared)
        self.add("flow_run_state", end, id=run_state, flow_run_id=run, message=message and f"Flow {message}", **state)
        self.add("task_run_state", end, id=task_state, task_run_id=task, message=message and f"Task {message}", **state)
        result = TRACEBACK.format(number) if fails else f"Loaded {self.chance.randint(900, 1100)} rows, 0 errors"
        logs = ((None, "Beginning flow run"), (task, result), (None, f"Finished in state {name}()"))
        for place, (task_run, text) in enumerate(logs):
            where = {"flow_run_id": run, "task_run_id": task_run, "timestamp": stamp(at + place * took / 2)}
            self.add("log", end, name="prefect.flow_runs", level=40 if "\n" in text else 20, message=text, **where)
        return run

    def write(self, database: Path) -> None:
        with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
            for table, rows in self.rows.items():
                names, marks = ", ".join(rows[0]), ", ".join(f":{name}" for name in rows[0])
                connection.executemany(f"INSERT INTO {table} ({names}) VALUES ({marks})", rows)


def fill(server: PrefectServer, deployments: int, runs: int, failing: int) -> str:
    """Returns the id of a failed run."""
    history, now = History(), time.time()
    last_runs = [history.add_deployment(n, runs // deployments, n < failing, now) for n in range(deployments)]
    server.stop()
    history.write(server.home / "prefect.db")
    server.start()
    # The scheduler first makes the coming runs of every deployment, which would be timed along with `why`.
    count = None
    while count != (count := server.post("/flow_runs/count")):
        time.sleep(15)
    return last_runs[0]


def measure(server: PrefectServer, title: str, target: str | None, repeats: int) -> None:
    with open_reader(Connection(api_url=server.url)) as reader:
        findings = diagnose_flows(reader, time.time(), find_target(reader, target) if target else WHOLE_SERVER)
    command = [*COMMAND, "why", *filter(None, [target]), "--json"]
    options: dict[str, Any] = {"env": os.environ | {"PREFECT_API_URL": server.url}, "cwd": server.home}
    took = [
        seconds(lambda: subprocess.run(command, check=True, capture_output=True, **options)) for _ in range(repeats)
    ]
    print(f"| {title} | {statistics.median(took):.2f} s | {reader.requests} | {len(findings)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"deployments": 500, "runs": 50_000, "failing": 50, "repeats": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with scratch() as folder:
        server = PrefectServer(folder / "server")
        try:
            server.start()
            failed_run = fill(server, options.deployments, options.runs, options.failing)
            print("| `why` for | Median time | Requests | Findings |\n|---|---|---|---|")
            for title, target in (("one run", failed_run), ("one deployment", "flow-0/prod"), ("the server", None)):
                measure(server, title, target, options.repeats)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
