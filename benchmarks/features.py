"""Times every other feature at a usual size and at ten times that. A growth over 10 is faster than the input's."""

import argparse
import gzip
import random
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import harness
import payloads
import workloads
from harness import cold, command, figure, median_of, new_catalog, opened, print_row, seconds
from workloads import DAY, END, HOUR, blocks, evenly, source, watched, web_lines, web_source

from prefect_triage.core.evidence.tools import Toolbox
from prefect_triage.core.rules.project import Project
from prefect_triage.core.sources.intake import load_file
from prefect_triage.core.sources.pull import pull

Timings = Iterator[tuple[str, float]]
"""What was done, and the seconds it took."""
AT = END - 17.5
"""Queries end off the minute, so that they need raw events as well as rollups."""


def load(content: dict[str, Any], data: bytes, size: int, suffix: str = ".log") -> tuple[Path, float]:
    catalog = new_catalog(content)
    project, file = opened(catalog), catalog.with_suffix(suffix)
    file.write_bytes(data)
    began = time.perf_counter()
    receipt = load_file(project.catalog.sources[0], file, project.events, now=time.time())
    project.events.maintain(time.time())  # or a small load would be spared its sealing
    elapsed = time.perf_counter() - began
    assert receipt.accepted == size, receipt
    project.db.close()
    file.unlink()
    return catalog, elapsed


@cache
def two_hours(size: int) -> bytes:
    return b"".join(blocks(web_lines(evenly(size, 2 * HOUR))))


def pulled(config: dict[str, Any], size: int) -> float:
    project = opened(new_catalog({"sources": [config]}))
    elapsed = seconds(lambda: pull(project.catalog.sources[0], project.catalog, project.events, str, time.time()))
    elapsed += seconds(lambda: project.events.maintain(time.time()))
    assert project.events.mark() == size, project.events.states.get("web")
    project.db.close()
    return elapsed


def inputs(size: int, folder: Path) -> Timings:
    events = list(payloads.groups(size))
    for name, sample in payloads.SAMPLES.items():
        yield f"Load {name}", load({"sources": [sample[0]]}, payloads.content(sample, events), size)[1]
    yield "Load gzipped JSON", load({"sources": [web_source()]}, gzip.compress(two_hours(size), 1), size, ".gz")[1]
    (file := folder / f"followed-{size}.log").write_bytes(two_hours(size))
    yield "Pull a followed `file`", pulled(web_source(path=str(file)) | {"connector": "file"}, size)
    yield "Post `otlp` logs as protobuf", protobuf_posts(events)


def protobuf_posts(events: list[list[payloads.Event]]) -> float:
    from google.protobuf.json_format import Parse
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

    bodies = [Parse(payloads.LOGS(group), ExportLogsServiceRequest()).SerializeToString() for group in events]
    with harness.serving(new_catalog({"sources": [source("web", "otlp")]})) as server:
        post = partial(server.request, "/v1/logs", kind="application/x-protobuf")
        post(b"")  # the server imports protobuf on first use
        return seconds(lambda: list(map(post, bodies)))


def asked(project: Project, question: Callable[[Toolbox], str]) -> float:
    return median_of(lambda: question(Toolbox(cold(project).events, project.catalog, AT)), 3)


def summarized(project: Project) -> float:
    return median_of(lambda: workloads.summary_with_signals(cold(project)), 3)


def usual_queries(project: Project) -> Timings:
    yield "tick summary", summarized(project)
    yield "`stats`", asked(project, lambda tools: tools.stats("service", window="55m"))
    yield "`read` of one entity", asked(project, lambda tools: tools.read("service=svc-1", "2h"))


def queries(size: int) -> Timings:
    catalog, elapsed = load(watched(web_source()), two_hours(size), size)
    project, several = opened(catalog), "service=svc-1 status=500 method=GET"
    yield "SQLite: load", elapsed
    yield from ((f"SQLite: {work}", elapsed) for work, elapsed in usual_queries(project))
    yield "`stats` with three `where` labels", asked(project, lambda tools: tools.stats("path", several, "55m"))
    yield "`read` with three labels", asked(project, lambda tools: tools.read(several, "2h"))
    yield "`read` with `contains`", asked(project, lambda tools: tools.read("", "2h", "10.0.7.77"))
    yield "`patterns`", asked(project, lambda tools: tools.patterns("", "55m"))
    yield "`suspects`", asked(project, lambda tools: tools.suspects("service", "10m"))
    for words in (("read",), ("patterns",), ("suspects", "--by", "service")):
        yield f"`{words[0]}`, the whole command", seconds(partial(command, catalog, *words, "--at", workloads.iso(AT)))
    changed = watched(web_source()) | {"name": project.catalog.name}
    changed["triggers"][0]["filters"] = [{"field": "status", "op": "gte", "value": 400}]
    yield "Rollups for a new trigger with a filter", seconds(partial(opened(new_catalog(changed)).events.maintain, END))


def awkward(size: int) -> Timings:
    times = list(evenly(size, DAY))
    random.Random(1).shuffle(times)
    for name, labels, data in (
        ("A day in shuffled order", (), b"".join(blocks(web_lines(times)))),
        ("A label with a value for each event", ({"name": "request_id"},), two_hours(size)),
        ("An entity for each event", ({"name": "request_id", "primary": True},), two_hours(size)),
    ):
        catalog, elapsed = load(watched(web_source(*labels)), data, size)
        yield f"{name}: load", elapsed
        yield f"{name}: tick summary", summarized(opened(catalog))


def on_postgres(size: int, url: str) -> Timings:
    catalog, elapsed = load(watched(web_source()) | {"database": url}, two_hours(size), size)
    yield "PostgreSQL: load", elapsed
    yield from ((f"PostgreSQL: {work}", elapsed) for work, elapsed in usual_queries(opened(catalog)))


def postgres_inputs(size: int, url: str) -> Timings:
    import psycopg

    with harness.serving(new_catalog({"sources": [web_source()], "database": url})) as server:
        bodies = list(blocks(web_lines(evenly(size, HOUR))))
        yield "PostgreSQL: post batches of 1,000", seconds(partial(server.post_all, "web", bodies))
    content = {"sources": [web_source(id_field="request_id")], "database": url}
    yield "PostgreSQL: load with `id_field`", load(content, two_hours(size), size)[1]
    with psycopg.connect(url) as connection:
        rows = f"SELECT id, now() AS ts, 'svc-' || id % 20 AS service FROM generate_series(1, {size}) AS id"
        connection.execute(f"CREATE TABLE rows_{size} AS {rows}".encode())
    config = web_source(dsn=url, table=f"rows_{size}", cursor_column="id") | {"connector": "postgres"}
    yield "Pull a `postgres` table", pulled(config, size)


def replay(size: int) -> Timings:
    catalog = new_catalog(watched(web_source(), "10m"))
    (file := catalog.with_suffix(".ndjson")).write_bytes(b"".join(blocks(web_lines(evenly(size, size * 3)))))
    yield (
        "`replay` at 200 events a tick",
        seconds(partial(command, catalog, "replay", "--json", "--events", f"web={file}")),
    )


def health(size: int) -> Timings:
    with harness.serving(new_catalog({"sources": [web_source()]})) as server:
        yield "Slowest `/health` during one post", server.slowest_health_during("web", two_hours(size))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the usual sizes")
    parser.add_argument("--only", help="of inputs, queries, awkward, replay, health and postgres, with commas")
    options = parser.parse_args()
    with harness.scratch() as folder, ExitStack() as stack:
        from support.postgres import postgres_programs, postgres_server

        url = cache(lambda: stack.enter_context(postgres_server()))
        groups: list[tuple[str, Callable[[int], Timings], int]] = [
            ("inputs", partial(inputs, folder=folder), 10_000),
            ("queries", queries, 100_000),
            ("awkward", awkward, 100_000),
            ("replay", replay, 28_800),
            ("health", health, 14_000),
            ("postgres", lambda size: on_postgres(size, url()), 100_000),
            ("postgres", lambda size: postgres_inputs(size, url()), 10_000),
        ]
        print_row("Work", "Events", "Time", "At ten times that", "Growth", header=True)
        for name, group, usual in groups:
            if options.only and name not in options.only.split(","):
                continue
            if name == "postgres" and not postgres_programs():
                print_row("PostgreSQL is not installed", "", "", "", "")
                continue
            size = usual // 10 if options.quick else usual
            for (work, small), (_, large) in zip(list(group(size)), group(10 * size), strict=True):
                times = (f"{figure(elapsed * 1e3)} ms" for elapsed in (small, large))
                print_row(work, f"{size:,}", *times, f"{large / small:.1f}x")


if __name__ == "__main__":
    main()
