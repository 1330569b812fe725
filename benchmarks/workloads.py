"""Generated events, the catalogs that read them, and a tick over them."""

import importlib
import math
import random
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from harness import opened, peak_mb, seconds

from prefect_triage.core.detect.engine import Engine
from prefect_triage.core.evidence.summary import summarize
from prefect_triage.core.model.event import Batch
from prefect_triage.core.rules.finder import SignalFinder
from prefect_triage.core.rules.project import Project
from prefect_triage.core.rules.tick import Tick, judge

HOUR, DAY = 3600, 86_400
END = time.time() // HOUR * HOUR
"""Where generated history ends."""
WEB_LABELS = ("service", "status", "method", "path")


def source(name: str, connector: str = "webhook", **config: object) -> dict[str, Any]:
    return {"name": name, "connector": connector, "config": config}


def web_source(*more_labels: dict[str, str], **config: object) -> dict[str, Any]:
    return source("web", event_time_field="ts", labels=[*({"name": n} for n in WEB_LABELS), *more_labels], **config)


def watched(watched_source: dict[str, Any], every: str = "60m", **agent: object) -> dict[str, Any]:
    condition = {"every": every, "summary_by": ["service", "status"]}
    return {
        "sources": [watched_source],
        "triggers": [{"name": "watch", "sources": [watched_source["name"]], "condition": condition}],
        "agents": [{"name": "triage", "trigger": "watch", "preset": "triage", **agent}],
    }


@lru_cache(maxsize=4096)
def _second(moment: int) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%S")


def iso(moment: float) -> str:
    return f"{_second(int(moment))}.{int(moment % 1 * 1e6):06d}+00:00"


def web_lines(times: Iterable[float], seed: int = 1) -> Iterator[str]:
    """The peer benchmark's event: about 211 bytes, with 20 services, 3 statuses, 2 methods and 50 paths."""
    bits = random.Random(seed).getrandbits
    statuses, methods = [200] * 48 + [404, 500], ["GET"] * 3 + ["POST"]
    for moment in times:
        yield (
            f'{{"ts": "{iso(moment)}", "service": "svc-{bits(24) % 20}", "status": {statuses[bits(24) % 50]}, '
            f'"method": "{methods[bits(2)]}", "path": "/api/v1/item/{bits(24) % 50}", "ms": {bits(24) % 900}, '
            f'"ip": "10.0.{bits(8)}.{bits(8)}", "request_id": "{bits(64):016x}", "msg": "request done"}}'
        )


def evenly(size: int, span: float) -> Iterator[float]:
    return (END - span + span * place / size for place in range(size))


def as_the_peer_loads(size: int) -> Iterator[float]:
    """Half in each of two hours, ten minutes clear of any edge."""
    return (END - (6600 if place < size / 2 else 5400) + 4800 * place / size for place in range(size))


def blocks(lines: Iterable[str], size: int = 1000) -> Iterator[bytes]:
    rest = iter(lines)
    while block := list(islice(rest, size)):
        yield "\n".join([*block, ""]).encode()


def fleet_catalog() -> dict[str, Any]:
    labels = [{"name": "service"}, {"name": "status"}, {"name": "latency_ms", "type": "number"}]
    return watched(source("fleet", labels=labels), "10m")


def load_fleet(project: Project, entities: int) -> None:
    """Each entity reports a status and a latency twice an hour for 7 days, and every 5 minutes in the last 3 hours."""
    rng, names = np.random.default_rng(1), [f"svc-{number}" for number in range(entities)]
    rounds = [*range(int(END) - 7 * DAY, int(END) - 3 * HOUR, 1800), *range(int(END) - 3 * HOUR, int(END), 300)]
    for start in rounds:
        statuses = rng.choice(["200", "404", "500"], entities, p=[0.96, 0.02, 0.02]).tolist()
        daily = 100 + 20 * math.sin(start / DAY * math.tau)
        batch = Batch(
            (start + np.arange(entities) * 60 / entities).tolist(),
            [f"request done with {status}" for status in statuses],
            {"service": list(names), "status": statuses},
            {"latency_ms": rng.normal(daily, 5, entities).round(1).tolist()},
        )
        project.events.append("fleet", batch, now=END + DAY)
    project.events.maintain(END + DAY)


def summary_with_signals(project: Project, end: float = END) -> str:
    catalog, events = project.catalog, project.events
    trigger, start = catalog.triggers[0], end - catalog.triggers[0].step
    signals = Engine(events, catalog, trigger, catalog.agents[0].params).signals(start, end)
    return summarize(events, catalog, trigger, start, end, signals).text


def first_tick(catalog: Path, end: float) -> tuple[float, float]:
    """Seconds and peak MB of upkeep, signals and decisions, in a process that has loaded the flow and Prefect."""
    importlib.import_module("prefect_triage.flows.triage")
    project = opened(catalog)

    def tick() -> None:
        project.events.maintain(end)
        judged = judge(SignalFinder(project), Tick(project.catalog.triggers[0], until=end, now=end, manual=True))
        assert judged.runs, judged.skipped

    elapsed = seconds(tick)
    summary_with_signals(project, end)  # a quiet tick makes none, but memory must allow for it
    return elapsed, peak_mb()
