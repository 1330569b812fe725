"""Email addresses and sessions become stand-ins, which can be counted and which people can still name."""

import math
import re

from prefect_triage.catalog.triggers import Filter
from prefect_triage.core.model.entity import Entity
from prefect_triage.core.store.query.selection import Selection
from support.sources import OneSource, ndjson

LABELS = [{"name": "user"}, {"name": "session_id"}, {"name": "team", "field": "user", "map": {"ann@shop.test": "ops"}}]
ROWS = [{"user": f"{name}@shop.test", "session_id": f"{name}-7f3a9c"} for name in ("ann", "bob", "ann")]


def test_an_address_has_one_stand_in_in_texts_labels_and_rejected_lines(tmp_path):
    it = OneSource(tmp_path, labels=LABELS)
    it.post(ndjson(ROWS) + '{"user": "ann@shop.test", oops\n')
    events = it.project.events
    ann = events.maskers.entity(Entity("user", "ann@shop.test")).key
    assert re.fullmatch(r"masked-\w{12}@shop\.test", ann)
    assert (it.count("user")[ann], it.count("team")["ops"], sorted(it.count("session_id").values())) == (2, 2, [1, 2])
    assert ann in it.texts[0] and ann in it.rejections[0].text
    assert not re.search("ann|bob", str([it.events, it.rejections]))
    for rule in (Filter(field="user", value="ann@shop.test"), Filter(field="session_id", value="ann-7f3a9c")):
        assert events.counts(Selection(("it",), (rule,)), "user", 0, math.inf) == {ann: 2}

    OneSource(tmp_path, labels=LABELS).post(ROWS[0])
    assert it.count("user")[ann] == 3


def test_a_source_can_keep_its_addresses(tmp_path):
    it = OneSource(tmp_path, labels=LABELS, mask_emails=False)
    it.post(ndjson(ROWS))
    assert it.count("user") == {"ann@shop.test": 2, "bob@shop.test": 1}
    assert "ann@shop.test" in it.texts[0]
    assert it.project.events.has_value("user", "bob@shop.test")
