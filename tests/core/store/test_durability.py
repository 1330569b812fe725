"""Real processes, killed and starved of disk."""

import math
import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from prefect_triage.core.model.event import CursorMove
from prefect_triage.core.store.events.store import EventStore
from prefect_triage.core.store.query.selection import Selection, selection_of
from support.stores import T0, batch_of, catalog_with, open_database

WEB = Selection(("web",))
ALWAYS = (-math.inf, math.inf)
PRELUDE = """
import itertools, os, random, sys
from prefect_triage.catalog.errors import StoreError
from prefect_triage.core.store.events import writer
from prefect_triage.core.store.rollups import views
from support.stores import *

writer.SEAL_WEIGHT, views.BUILD_STEP = 300, 100
url, name = sys.argv[1:]
own_rollup = {"filters": [{"field": "service", "op": "neq", "value": name}], "key_field": "key"}
store = open_store(url, catalog_with(own_rollup))

def deliver(key):
    events = [{"at": T0 + random.randrange(7200), "text": os.urandom(99).hex(), "service": key} for _ in range(20)]
    store.append("web", batch_of(events), now=T0, delivery_key=key)
    os.write(1, f"{key}\\n".encode())
"""
WRITER = """
for number in range(5000):
    deliver(f"{name}-{number}")
    if number % 7 == 3:
        store.maintain(T0)
"""
# A limit on file size makes writes fail part-way, as a full disk does.
STARVED = """
import resource
_, most = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, most))
for number in range(5000):
    try:
        deliver(f"before-{number}")
    except StoreError:
        break
else:
    sys.exit("the disk never filled")
resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
deliver(f"before-{number}")
"""


def start(script, url, name):
    command = [sys.executable, "-c", PRELUDE + script, url, name]
    return subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True)


def stored(store):
    """Events for each delivery, after checking that the rollups, the raw events and the totals agree."""
    frames = list(store.scan(WEB, *ALWAYS))
    scanned = Counter(key for frame in frames for key in frame.label("service"))
    assert store.counts(WEB, "service", *ALWAYS) == scanned
    assert (
        len({name for frame in frames for name in frame.ids()}) == scanned.total() == store.states.get("web").accepted
    )
    assert all(len(text) == 198 for frame in frames for text in frame.texts())
    return scanned


def test_writers_killed_at_random_lose_nothing_acknowledged_and_leave_no_half_delivery(database_url, db, store):
    rng, acknowledged = random.Random(1), []
    for turn in range(2):
        writers = [start(WRITER, database_url, f"w{turn}{number}") for number in range(3)]
        try:
            acknowledged += [writer.stdout.readline().strip() for writer in writers]
            for writer in writers:
                time.sleep(rng.uniform(0.05, 0.3))
                assert writer.poll() is None
                writer.kill()
        finally:
            for writer in writers:
                writer.kill()
                acknowledged += writer.stdout.read().split()
                writer.communicate()
    found = stored(store)
    assert set(acknowledged) <= set(found) and set(found.values()) == {20}
    catalog = catalog_with({"filters": [{"field": "service", "op": "neq", "value": "w10"}], "key_field": "key"})
    rebuilt = EventStore(db, catalog)
    rebuilt.maintain(T0)
    assert rebuilt.counts(selection_of(catalog.triggers[0]), "service", *ALWAYS) == found


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_full_disk_refuses_the_delivery_and_takes_it_once_there_is_room(tmp_path):
    path = str(tmp_path / "triage.db")
    open_database(path).close()
    process = start(STARVED, path, "w")
    acknowledged = process.communicate()[0].split()
    assert process.returncode == 0 and len(acknowledged) > 3
    db = open_database(path)
    assert stored(EventStore(db, catalog_with())) == dict.fromkeys(acknowledged, 20)
    with db.read() as connection:
        assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"


@pytest.mark.parametrize(
    "guard", [{"delivery_key": "k"}, {"cursor": CursorMove(None, "1")}, {}], ids=["key", "cursor", "id"]
)
def test_racing_for_one_delivery_stores_it_once(store, guard):
    batch = batch_of([{"at": T0, "id": None if guard else "a"}])
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda _: store.append("web", batch, now=T0, **guard), range(16))
    assert sum(result.accepted for result in results) == store.mark() == 1


def test_a_reader_sees_each_event_once_while_others_seal_and_merge(store, tiny):
    def write():
        for number in range(40):
            store.append("web", batch_of([{"at": T0 + i * 37 + number, "service": "a"} for i in range(10)]), now=T0)

    with ThreadPoolExecutor(1) as pool:
        writing, seen = pool.submit(write), [0]
        while not writing.done():
            seen.append(store.counts(WEB, "service", T0 - 0.5, T0 + 3601).get("a", 0))
        writing.result()
    assert seen == sorted(seen) and not any(count % 10 for count in seen)
    assert store.counts(WEB, "service", *ALWAYS) == {"a": 400}
