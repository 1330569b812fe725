"""Threshold triggers, and chains that run through `findings`."""

import pytest

from prefect_triage.core.rules.watermarks import start_watching
from support.timelines import SOURCE, Timeline, chain, minute

FAILED = [{"field": "status", "value": 500}]


def watching(condition, database=None, **trigger):
    triggers = [{"name": "watch", "sources": ["web"], "condition": condition, **trigger}]
    agents = [{"name": "look", "trigger": "watch", "preset": "first-look"}]
    return Timeline({"name": "shop", "database": database, "sources": [SOURCE], "triggers": triggers, "agents": agents})


def fired(rows):
    return [(row["at"][11:16], row["key"]) for row in rows]


def test_it_fires_once_per_entity_per_cooldown(database_url):
    shop = watching({"aggregate": "count", "predicate": "> 0"}, database_url, filters=FAILED, cooldown="30m")
    shop.post(
        [{"at": at, "service": name, "status": "500"} for at, name in [(1.5, "a"), (3, "b"), (12, "a"), (40, "a")]]
    )
    shop.post([{"at": 20, "service": "c", "status": "200"}])
    rows = shop.ticks(1, 50, every=1)
    assert fired(rows) == [("00:02", "a"), ("00:04", "b"), ("00:41", "a")]
    assert {(row["woken_by"], row["status"]) for row in rows} == {("condition", "ok")}


@pytest.mark.parametrize(
    ("aggregate", "predicate", "keys"),
    [
        ("avg", "> 50", ["steady"]),
        ("max", "> 90", ["spiky"]),
        ("min", "<= 1", ["spiky"]),
        ("sum", ">= 120", ["steady"]),
        ("any", "== 95", ["spiky"]),
        ("count", "> 3", []),
    ],
)
def test_aggregates(aggregate, predicate, keys):
    shop = watching({"aggregate": aggregate, "field": "ms", "predicate": predicate})
    samples = [("spiky", 1.0), ("spiky", 95.0), ("steady", 60.0), ("steady", 60.0), ("mute", None)]
    shop.post([{"at": 0.5, "service": name, "ms": value} for name, value in samples])
    assert [row["key"] for row in shop.tick(1)] == keys


def test_a_rule_about_absence_fires_for_an_entity_that_stopped():
    shop = watching({"aggregate": "count", "predicate": "< 1"}, cooldown="1h")
    shop.traffic(0, 20, "stays")
    shop.traffic(0, 10, "stops")
    assert fired(shop.ticks(1, 20, every=1)) == [("00:15", "stops")]


def test_group_by_counts_each_group_apart():
    shop = watching({"aggregate": "count", "predicate": "> 1", "group_by": ["key_value", "status"]})
    pairs = [("a", "200"), ("a", "500"), ("b", "500"), ("b", "500")]
    shop.post([{"at": 0.5, "service": name, "status": status} for name, status in pairs])
    assert fired(shop.tick(1)) == [("00:01", "b")]


def test_a_backlog_is_one_run_an_entity_and_a_storm_is_spread_over_ticks():
    shop = watching({"aggregate": "count"}, cooldown="1h")
    shop.post([{"at": at, "service": f"svc-{number}"} for at in range(5, 15) for number in range(130)])
    ticks = [shop.tick(at) for at in (30, 31, 32, 33)]
    assert [len(rows) for rows in ticks] == [100, 30, 0, 0]
    assert len({row["key"] for rows in ticks for row in rows}) == 130
    assert sum(row["status"] == "ok" for rows in ticks for row in rows) == 50


def test_an_incident_without_signals_closes_an_hour_after_its_last_flag():
    shop = watching({"aggregate": "count"}, filters=FAILED)
    shop.post([{"at": 0.5, "service": "a", "status": "500"}])
    shop.ticks(1, 60, every=1)
    assert [card["status"] for card in shop.cards()] == ["open"]
    shop.tick(61)
    assert [card["status"] for card in shop.cards()] == ["closed"]


def test_a_loop_through_findings_stops_at_depth_three():
    echo = {
        "name": "echo",
        "sources": ["findings"],
        "cooldown": "1m",
        "condition": {"aggregate": "count", "window": "1m"},
    }
    listener = {"name": "listener", "trigger": "echo", "preset": "first-look"}
    shop = Timeline(chain(triage={"handoffs": []}, more_triggers=[echo], more_agents=[listener]), watch_from=60)
    shop.traffic(0, 80)
    shop.traffic(60, 80, status="500", per_minute=8)
    [root] = shop.tick(70)
    rows = [row for at in range(71, 80) for row in shop.tick(at, "echo")]
    assert [(row["status"], row["key"]) for row in rows] == [("ok", "checkout")] * 3 + [("capped", "checkout")]
    assert [row["parent_id"] for row in rows] == [root["id"], *(row["id"] for row in rows[:-1])]
    assert rows[-1]["reason"] == "handoff chain stopped at depth 3"
    assert len(shop.cards()) == 1


def test_the_cooldown_is_the_entitys_whatever_the_group():
    shop = watching({"aggregate": "count", "window": "1m", "group_by": ["key_value", "status"]}, cooldown="30m")
    shop.post([{"at": at, "service": "a", "status": status} for at, status in [(0.5, "500"), (0.5, "502"), (3, "503")]])
    assert fired(shop.ticks(1, 10, every=1)) == [("00:01", "a")]


def test_a_window_under_a_minute_misses_nothing():
    shop = watching({"aggregate": "count", "predicate": "> 1", "window": "30s"})
    shop.post([{"at": at, "service": "a"} for at in (0.2, 0.3)])
    assert fired(shop.tick(1)) == [("00:01", "a")]


def test_a_window_does_not_reach_back_into_paused_time():
    condition = {"aggregate": "count", "window": "1h"}
    shop = watching(condition)
    watching(condition, paused=True)
    shop.post([{"at": 5, "service": "while-paused"}, {"at": 10.5, "service": "after"}])
    start_watching(shop.project, minute(10))
    assert fired(shop.tick(11)) == [("00:11", "after")]
