import math
import random

from prefect_triage.core.model.event import Rejection
from prefect_triage.core.store.events.store import EventStore
from prefect_triage.core.store.query.selection import Selection
from support.stores import T0, batch_of, catalog_with, open_store

DAY = 86_400
WEB = Selection(("web",))


def kept(store):
    return sum(map(len, store.scan(WEB, -math.inf, math.inf)))


def rows(db, table):
    with db.read() as connection:
        return connection.exec_driver_sql(f"SELECT count(*) FROM {table}").scalar()


def noise(rng, at):
    return batch_of([{"at": at + i, "text": rng.randbytes(100).hex(), "service": "cart"} for i in range(1500)])


def test_events_last_14_days_from_arrival_and_hourly_counts_90(db, store):
    old = T0 - 400 * DAY
    batch = batch_of([{"at": old + 5, "service": "cart", "id": "a"}])
    store.append("web", batch, now=T0 + DAY - 1, delivery_key="k", rejections=[Rejection(1, "bad", "{")])
    store.maintain(T0 + 15 * DAY - 1)
    assert (kept(store), store.counts(WEB, "service", old, old + 60)) == (1, {"cart": 1})
    store.maintain(T0 + 15 * DAY)
    assert (kept(store), store.counts(WEB, "service", old, old + 60)) == (0, {})
    assert (rows(db, "receipts"), rows(db, "rejections")) == (0, 0)
    store.maintain(T0 + 91 * DAY - 1)
    assert (store.counts(WEB, "service", old, old + 3600), store.extent(["web"])) == ({"cart": 1}, (old + 5, old + 5))
    store.maintain(T0 + 91 * DAY)
    assert (rows(db, "segments"), store.extent(["web"]), store.label_names(["web"])) == (0, None, [])


def test_a_later_arrival_in_the_same_minute_outlives_an_earlier_one(store):
    for day, service in enumerate(("first", "second")):
        store.append("web", batch_of([{"at": T0, "service": service}]), now=T0 + day * DAY)
    store.maintain(T0 + 15 * DAY)
    assert (kept(store), store.counts(WEB, "service", T0, T0 + 60)) == (1, {"second": 1})
    store.append("web", batch_of([{"at": T0}]), now=T0 + 15 * DAY)
    assert store.mark() == 3


def test_a_rollup_that_no_catalog_wants_is_dropped_after_a_week(db, store):
    EventStore(db, catalog_with({"key_field": "status"})).maintain(T0)
    store.maintain(T0 + 7 * DAY)
    assert rows(db, "rollups") == 4
    store.maintain(T0 + 8 * DAY)
    assert rows(db, "rollups") == 2


def test_the_file_levels_off_and_shrinks_when_retention_is_cut(tmp_path):
    path, rng, pages = str(tmp_path / "triage.db"), random.Random(1), []

    def size(store):
        with store._db.read() as connection:
            return connection.exec_driver_sql("PRAGMA page_count").scalar()

    store = open_store(path, catalog_with(retention={"events": "6d", "rollups": "8d"}))
    for now in range(int(T0), int(T0) + 24 * DAY, DAY):
        store.append("web", noise(rng, now), now=now)
        store.maintain(now)
        pages.append(size(store))
    assert pages[2] * 1.5 < pages[-1] < pages[11] * 1.1
    open_store(path, catalog_with(retention="1d")).maintain(now)
    assert size(store) < pages[-1] * 0.6
