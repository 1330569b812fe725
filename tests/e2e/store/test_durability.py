"""Real processes, killed and starved of disk."""

import math
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from prefect_triage.core.store.events.store import EventStore
from prefect_triage.core.store.query.selection import Selection, selection_of
from support.stores import T0, catalog_with, open_database

WEB = Selection(("web",))
ALWAYS = (-math.inf, math.inf)
PRELUDE = """
import itertools, os, random, sys
from prefect_triage.catalog.errors import StoreError
from prefect_triage.core.store.events import writer
from prefect_triage.core.store.rollups import definitions
from support.stores import *

writer.SEAL_WEIGHT, definitions.BUILD_STEP = 300, 100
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


@pytest.fixture
def db(database_url):
    with closing(open_database(database_url)) as database:
        yield database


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


def test_writers_killed_at_random_lose_nothing_acknowledged_and_leave_no_half_delivery(database_url, db):
    store = EventStore(db, catalog_with())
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
