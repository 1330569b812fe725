"""Awkward input must not make the store grow, or read, out of proportion."""

import math
import random
from collections import Counter

import pytest

from prefect_triage.catalog.triggers import Filter
from prefect_triage.core.model.event import Batch
from prefect_triage.core.store.events.chunks import ChunkReader
from prefect_triage.core.store.events.store import EventStore
from prefect_triage.core.store.events.writer import MOST_LABELS
from prefect_triage.core.store.query.grid import CROWDED
from prefect_triage.core.store.query.selection import Selection
from prefect_triage.core.store.rollups.crowding import MOST_ENTITIES
from support.stores import T0, catalog_with, open_database

WEB = Selection(("web",))


@pytest.fixture
def db(tmp_path):
    return open_database(str(tmp_path / "triage.db"))


def deliver(store, times, **labels):
    for first in range(0, len(times), 5000):
        part = slice(first, first + 5000)
        columns = {name: values[part] for name, values in labels.items()}
        store.append("web", Batch(times[part], ["done"] * len(times[part]), columns), now=T0)
    store.maintain(T0)


def by_series(grid):
    return {
        (s.entity.key, s.name, s.value): count for s, count in zip(grid.series, grid.count.sum(axis=1), strict=True)
    }


@pytest.mark.parametrize("seconds", [120, 86_400], ids=["in a burst", "over a day"])
def test_a_value_for_every_event_is_folded_for_ticks_and_exact_for_counts(store, seconds):
    size = 40_000
    users = [f"user-{i}" if i % 100 else "cron" for i in range(size)]
    services = ["jobs" if user == "cron" else "web" for user in users]
    deliver(store, [T0 + i * seconds / size for i in range(size)], service=services, user=users, status=["200"] * size)
    assert by_series(store.grid(WEB, [T0, T0 + 60, T0 + seconds], ["label"])) == {
        ("web", "user", CROWDED): 39_600,
        ("web", "status", "200"): 39_600,
        ("jobs", "user", "cron"): 400,
        ("jobs", "status", "200"): 400,
    }
    assert store.counts(WEB, "user", T0, T0 + seconds) == {**dict.fromkeys(users, 1), "cron": 400}


@pytest.mark.parametrize("seconds", [60, 1800])
def test_a_flood_of_entity_names_does_not_hide_a_real_one(store, seconds):
    names = [f"junk-{i}" if i % 100 else "cart" for i in range(MOST_ENTITIES + 10_000)]
    deliver(store, [T0 + i * seconds / len(names) for i in range(len(names))], service=names)
    found = by_series(store.grid(WEB, [T0, T0 + seconds], ["events"]))
    assert (found["cart", "", ""], sum(found.values())) == (400, len(names)) and len(found) < MOST_ENTITIES
    assert len(store.counts(WEB, "service", T0, T0 + seconds)) == 39_601
    one = Selection(("web",), (Filter(field="service", value="junk-7"),))
    assert by_series(store.grid(one, [T0, T0 + seconds], ["events"])) == {("junk-7", "", ""): 1}


def test_made_up_label_names_are_dropped_past_a_limit_and_their_events_kept(store):
    for turn in range(10):
        store.append("web", Batch([T0], ["done"], {f"name-{turn}-{i}": ["x"] for i in range(60)}), now=T0)
    store.append("web", Batch([T0], ["done"], {"service": ["cart"]}), now=T0)
    assert len(store.label_names(["web"])) == MOST_LABELS + 1
    assert [store.counts(WEB, by, T0, T0 + 1) for by in ("source", "service")] == [{"web": 11}, {"cart": 1}]


def test_a_noisy_service_keeps_its_common_values_and_others_their_rare_ones(store):
    paths = [*(f"/probe/{i}" for i in range(4000)), *["/home"] * 50, "/once"]
    deliver(store, [T0] * len(paths), service=["web"] * 4050 + ["admin"], path=paths)
    assert by_series(store.grid(WEB, [T0, T0 + 60], ["label"])) == {
        ("web", "path", CROWDED): 4000,
        ("web", "path", "/home"): 50,
        ("admin", "path", "/once"): 1,
    }


def test_a_skim_finds_one_rare_line_and_one_rare_failure_in_a_busy_hour(store):
    size = 180_000
    lines, statuses = ["done"] * size, ["200"] * size
    lines[30_000], statuses[90_000] = "disk on fire", "500"
    store.append("web", Batch([T0 + i / 50 for i in range(size)], lines, {"status": statuses}), now=T0)

    def skimmed(selection, start, end):
        return store.skim(selection, start, end, 5, lambda kind, name, value: value == "500")

    for start, end in ((T0 - 0.5, T0 + 3599.5), (-math.inf, math.inf)):
        found = skimmed(WEB, start, end)
        assert found.stretches[1:] == [(T0 + 1800, T0 + 1860), (T0 + 600, T0 + 660)]
        assert found.stretches[0][0] == T0 + 3540
        assert {template: n for (_, template), n in found.templates.items()} == store_templates(store, start, end)
    assert skimmed(WEB, T0, T0 + 60) is None
    assert skimmed(Selection(("web",), (Filter(field="status", value="200"),)), T0, T0 + 3600) is None


def store_templates(store, start, end):
    return Counter(template for frame in store.scan(WEB, start, end) for template in frame.templates())


def test_shuffled_events_end_up_in_order(db, store):
    rng = random.Random(1)
    deliver(store, [T0 + rng.random() * 86_400 for _ in range(160_000)], service=["cart"] * 160_000)
    with db.read() as connection:
        noon = int(T0 + 43_200) * 10**6
        assert len(ChunkReader(db, connection).spans("web", noon, noon + 1)) <= 3


def test_a_trickle_does_not_leave_a_row_for_each_tick(db):
    store = EventStore(db, catalog_with())
    for minute in range(300):
        store.append("web", Batch([T0 + minute * 60], ["done"], {"service": ["cart"]}), now=T0 + minute * 60)
        store.maintain(T0 + minute * 60)
    with db.read() as connection:
        rows = [connection.exec_driver_sql(f"SELECT count(*) FROM {name}").scalar() for name in ("chunks", "segments")]
    assert rows == [1, 4]


def test_huge_lines_go_in_chunks_of_their_own(store):
    lines = [letter * 5_000_000 for letter in "abcd"]
    store.append("web", Batch([T0 + i for i in range(4)], lines), now=T0)
    frames = list(store.scan(WEB, T0, T0 + 4))
    assert [frame.texts() for frame in frames] == [[line] for line in lines]
