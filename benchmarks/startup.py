"""What Prefect costs us: how soon a handoff starts, the CPU of a quiet tick, and 50 triggers at once.

    python benchmarks/startup.py [--minutes 10] [--triggers 50] [--handoffs 9] [--only handoff|load]

It starts a real Prefect server on loopback, and the workers that it measures.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Generator
from contextlib import chdir, contextmanager, redirect_stdout
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import httpx
import orjson
import psutil
import yaml

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path.insert(0, str(TESTS))

from support.model_server import ModelServer, conclude  # noqa: E402
from support.prefect_server import OFFLINE, PrefectServer, kill_tree, wait_for  # noqa: E402

COMMAND = [sys.executable, "-m", "prefect_triage.cli"]
AT_DEFAULTS = {"PREFECT_WORKER_QUERY_SECONDS": None, "PYTHONPATH": str(TESTS)}
SOURCES, SERVICES, HISTORY_SECONDS, EMPTY_RUNS = 10, 20, 1800, 8
TOKEN = "benchmark"


def report(line: str) -> None:
    print(line, file=sys.__stdout__, flush=True)


def cpu_seconds(pid: int) -> float:
    """Of a process and all that it started, ended ones included."""
    root = psutil.Process(pid)
    return sum(sum(process.cpu_times()[:4]) for process in [root, *root.children(recursive=True)])


def source(name: str) -> dict[str, Any]:
    labels = [{"name": "service", "primary": True}, {"name": "status"}]
    return {"name": name, "connector": "webhook", "config": {"event_time_field": "ts", "labels": labels}}


def traffic(start: int, end: int) -> bytes:
    """For one source: an event a second from each service."""
    events = (
        {
            "ts": second,
            "service": f"svc-{number}",
            "status": 200,
            "message": f"GET /items in {random.randint(5, 90)} ms",
        }
        for second in range(start, end)
        for number in range(SERVICES)
    )
    return b"\n".join(map(orjson.dumps, events))


def prepare(folder: Path, name: str, **catalog: Any) -> list[str]:
    """Writes a catalog; returns the options that name it."""
    (folder / f"{name}.yaml").write_text(yaml.safe_dump({"name": name, "work_pool": name, **catalog}))
    return ["--catalog", str(folder / f"{name}.yaml")]


def run(*arguments: str, stdin: bytes = b"") -> None:
    subprocess.run([*COMMAND, *arguments], input=stdin, check=True, stdout=subprocess.DEVNULL)


def handoff_delays(server: PrefectServer, folder: Path, kind: str, count: int) -> list[float]:
    """From the triage model's concluding reply to the root-cause agent's first request."""
    asked: dict[str, list[float]] = {"first": [], "second": []}

    def answer(request: Any) -> Any:
        asked[request.model].append(time.monotonic())
        verdict = "investigate" if request.model == "first" else "rca"
        return conclude("finding", "It fails.", verdict=verdict, label="service", key="svc-1")

    name = f"handoff-{kind}"
    with ModelServer(answer) as models:
        handoffs = [{"verdict": "investigate", "agent": "rca", "cooldown": "0"}]
        triage = {"trigger": "watch", "preset": "triage", "wake": "always", "model": "first", "handoffs": handoffs}
        options = prepare(
            folder,
            name,
            providers=[{"name": "scripted", "kind": "openai", "base_url": models.url("openai")}],
            sources=[source("web")],
            triggers=[{"name": "watch", "sources": ["web"], "condition": {"every": "1d"}}],
            agents=[{"name": "triage", **triage}, {"name": "rca", "preset": "rca", "model": "second"}],
        )
        run("ingest", "web", "-", *options, stdin=traffic(int(time.time()) - 60, int(time.time())))
        run("deploy", *options)

        def ended() -> int:
            return sum(each["state_type"] == "COMPLETED" for each in server.flow_runs(name))

        with server.worker(name, kind, AT_DEFAULTS):
            for done in range(count + 1):
                server.run(f"triage/{name}:watch")
                wait_for(lambda done=done: ended() >= 2 * (done + 1), "the chain to end")
    return [second - first for first, second in zip(asked["first"], asked["second"], strict=True)][1:]


def empty_flow_cpu(server: PrefectServer) -> float:
    with server.worker("empty", "process", AT_DEFAULTS) as worker:
        wait_for(lambda: server.http.get("/work_pools/empty").is_success, "the work pool")
        flow_id = server.post("/flows/", name="empty")["id"]
        deployment = {"entrypoint": "support.prefect_flows.empty", "pull_steps": [], "work_pool_name": "empty"}
        server.post("/deployments/", name="empty", flow_id=flow_id, **deployment)

        def cpu_after(count: int) -> float:
            for flow_run in [server.run("empty/empty") for _ in range(count)]:
                assert server.wait_for_run(flow_run, timeout=300)["state_type"] == "COMPLETED"
            wait_for(lambda: not psutil.Process(worker.pid).children(), "the runs' processes to end")
            return cpu_seconds(worker.pid)

        warm = cpu_after(1)
        return (cpu_after(EMPTY_RUNS) - warm) / EMPTY_RUNS


@contextmanager
def ingest_endpoint(options: list[str]) -> Generator[httpx.Client]:
    with subprocess.Popen([*COMMAND, "serve", "--json", "--port", "0", *options], stdout=subprocess.PIPE) as process:
        try:
            url = orjson.loads(process.stdout.readline())["url"]
            headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/x-ndjson"}
            with httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as client:
                yield client
        finally:
            kill_tree(process)


def load(server: PrefectServer, folder: Path, triggers: int, minutes: int) -> float:
    """Reports the backlog, and returns the worker's CPU-seconds a tick."""
    options = prepare(
        folder,
        "load",
        sources=[source(f"s{number}") for number in range(SOURCES)],
        triggers=[
            {"name": f"t{n}", "sources": [f"s{n % SOURCES}"], "condition": {"every": "1m"}} for n in range(triggers)
        ],
        agents=[{"name": f"a{n}", "trigger": f"t{n}", "preset": "triage"} for n in range(triggers)],
    )
    with ingest_endpoint(options) as client:
        sent_to = int(time.time()) - HISTORY_SECONDS

        def ingest_until(moment: float) -> None:
            nonlocal sent_to
            while sent_to < moment:
                time.sleep(max(0, sent_to + 1 - time.time()))
                now = int(time.time())
                for number in range(SOURCES):
                    client.post(f"/ingest/s{number}", content=traffic(sent_to, now)).raise_for_status()
                sent_to = now

        ingest_until(time.time())
        run("deploy", *options)
        with server.worker("load", "triage", AT_DEFAULTS) as worker:
            warm_up = server.run("triage/load:t0")
            while server.get(f"/flow_runs/{warm_up}")["end_time"] is None and worker.poll() is None:
                ingest_until(time.time() + 1)
            first = (time.time() + 10) // 60 * 60 + 60
            ingest_until(first - 1)
            before = [cpu_seconds(process.pid) for process in (worker, server.process)]
            ingest_until(first + 60 * minutes - 1)
            ticks = [tick for minute in range(minutes) for tick in ticks_at(server, first + 60 * minute)]
            after = [cpu_seconds(process.pid) for process in (worker, server.process)]

    done = [tick for tick in ticks if tick["state_type"] == "COMPLETED"]
    delays = [_epoch(tick["end_time"]) - _epoch(tick["expected_start_time"]) for tick in done]
    on_worker, on_server = ((end - start) / len(done) for start, end in zip(before, after, strict=True))
    report(f"{triggers} triggers at every 1m for {minutes} min, ingesting {SOURCES * SERVICES} events/s:")
    report(f"  {sum(delay < 60 for delay in delays)} of {triggers * minutes} ticks completed before the next was due")
    report(
        f"  they ended {statistics.median(delays):.1f} s after their time at the median, {max(delays):.1f} s at most"
    )
    report(f"  states: {dict(Counter(tick['state_name'] for tick in ticks))}")
    report(f"  CPU-seconds a tick: {on_worker:.2f} on the worker, {on_server:.2f} on the Prefect server")
    return on_worker


def ticks_at(server: PrefectServer, at: float) -> list[dict[str, Any]]:
    edges = [datetime.fromtimestamp(edge, UTC).isoformat() for edge in (at - 1, at + 1)]
    scheduled = {"tags": {"all_": ["load"]}, "expected_start_time": {"after_": edges[0], "before_": edges[1]}}
    return server.post("/flow_runs/filter", flow_runs=scheduled)


def _epoch(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def measure(server: PrefectServer, folder: Path, options: argparse.Namespace) -> None:
    if options.only != "load":
        report("Conclusion to the root-cause agent's first model request, each worker at its defaults:")
        medians = {}
        for kind in ("triage", "process"):
            delays = handoff_delays(server, folder, kind, options.handoffs)
            medians[kind] = statistics.median(delays)
            report(f"  {kind:<8} median {medians[kind]:.2f} s, from {min(delays):.2f} to {max(delays):.2f}")
        report(f"  {medians['process'] / medians['triage']:.1f}x sooner, over {options.handoffs} handoffs each")
    if options.only != "handoff":
        empty = empty_flow_cpu(server)
        tick = load(server, folder, options.triggers, options.minutes)
        report(f"An empty flow on a stock worker: {empty:.2f} CPU-seconds; a quiet tick, {tick / empty:.2f} of that.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--triggers", type=int, default=50, choices=range(1, 201), metavar="1..200")
    parser.add_argument("--handoffs", type=int, default=9)
    parser.add_argument("--only", choices=("handoff", "load"))
    parser.add_argument("--stock-server", action="store_true", help="`prefect server start`, not the server of `up`")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("PREFECT_", "ANTHROPIC_", "OPENAI_", "OTEL_"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as name, chdir(name), open(os.devnull, "w") as logs, redirect_stdout(logs):
        server = PrefectServer(Path(name, "server"), as_up_serves_it=not options.stock_server)
        os.environ.update(
            OFFLINE, PREFECT_HOME=name, PREFECT_API_URL=server.url, PREFECT_INTEGRATIONS_TRIAGE_INGEST_TOKEN=TOKEN
        )
        try:
            server.start()
            measure(server, Path(name), options)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
