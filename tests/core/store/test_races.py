"""Threads that write and read at the same time."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from prefect_triage.core.model.event import CursorMove
from prefect_triage.core.store.query.selection import Selection
from support.stores import T0, batch_of

WEB = Selection(("web",))
ALWAYS = (-math.inf, math.inf)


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
