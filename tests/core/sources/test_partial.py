"""Against servers that answer 200 while a part of their data cannot be read."""

from contextlib import contextmanager

import pytest

from support.sources import NOON, scripted_server

STORE_DOWN = {"warnings": ["receive series from Addr: 10.0.0.7:10901: rpc error: code = Unavailable"]}
HOUR = 3600


class Metrics:
    """Has the series `a` and `b`. While `extra` is added to its replies and `is_down`, it leaves `b` out."""

    def __init__(self):
        self.extra, self.is_down, self.steps_asked = {}, False, 0

    def __call__(self, path, params, headers):
        steps = range(int(params["start"]), int(params["end"]) + 1, int(params["step"]))
        self.steps_asked += len(steps)
        names = "a" if self.is_down else "ab"
        values = {"all": len(names)} if params["query"].startswith("sum") else dict.fromkeys(names, 1)
        result = [
            {"metric": {"instance": name}, "values": [[at, str(n)] for at in steps]} for name, n in values.items()
        ]
        return {"status": "success", "data": {"resultType": "matrix", "result": result}, **self.extra}


@contextmanager
def metrics(source, promql="up", poll="1m"):
    with scripted_server(server := Metrics()) as url:
        yield server, source("prometheus", poll, url=url, backfill="10m", queries=[{"promql": promql}])


@pytest.mark.parametrize("extra", [STORE_DOWN, {"isPartial": True}])
def test_samples_that_a_partial_reply_left_out_are_fetched_later_and_none_twice(source, extra):
    with metrics(source) as (server, it):
        for minute, is_down in enumerate([False, True, True, False, True, False, False]):
            server.extra, server.is_down, server.steps_asked = extra if is_down else {}, is_down, 0
            assert it.pull(NOON + 600 * minute) is None
            assert it.count("instance")["a"] == 10 * (minute + 1)
        assert (it.count("instance"), server.steps_asked) == ({"a": 70, "b": 70}, 10)
        assert [problem.key for problem in it.problems] == ["partial-reply/it"]


def test_a_standing_warning_stalls_nothing_and_hides_no_outage(source):
    with metrics(source, poll="10m") as (server, it):
        server.extra = {"warnings": ["No StoreAPIs matched for this query"]}
        for tick in range(12):
            server.is_down, server.steps_asked = tick == 2, 0
            assert it.pull(NOON + 4 * HOUR * tick) is None
            assert server.steps_asked <= 48
        assert it.count("instance") == {"a": 265, "b": 265}


def test_a_sum_waits_for_a_whole_reply_but_not_for_ever(source):
    with metrics(source, "sum by (job) (up)") as (server, it):
        server.extra, server.is_down = STORE_DOWN, True
        assert "waiting for a whole reply" in it.pull(NOON)
        server.extra, server.is_down = {}, False
        assert it.pull(NOON + 600) is None
        assert [event.numbers["value"] for event in it.events] == [2] * 20
        server.extra = STORE_DOWN
        assert [it.pull(NOON + 600 * tick) is None for tick in (2, 3, 4, 5)] == [False, False, True, True]
        assert len(it.events) == 60


@pytest.mark.parametrize(("remark", "problems"), [("PromQL info: not a counter", 0), ("PromQL warning: no bucket", 1)])
def test_a_remark_on_the_query_is_no_partial_reply(source, remark, problems):
    with metrics(source, "sum(up)") as (server, it):
        server.extra = {"warnings": [remark]}
        assert (it.pull(NOON), len(it.events), len(it.problems)) == (None, 10, problems)


@pytest.mark.parametrize(("metric", "problems"), [({}, 0), ({"__name__": "wait_seconds"}, 1)])
def test_a_native_histogram_gives_its_mean(source, metric, problems):
    points = [
        [NOON - 60, {"count": "0", "sum": "0"}],
        [NOON, {"count": "8", "sum": "2", "buckets": [[0, "0", "1", "8"]]}],
    ]
    reply = {
        "status": "success",
        "data": {"resultType": "matrix", "result": [{"metric": metric, "histograms": points}]},
    }
    with scripted_server(lambda *_: reply) as url:
        it = source("prometheus", url=url, backfill="2m", queries=[{"promql": "q"}])
        it.pull(NOON)
    assert [(event.at, event.numbers["value"]) for event in it.events] == [(NOON, 0.25)]
    assert ["histogram_quantile" in problem.fix for problem in it.problems] == [True] * problems


def test_a_partial_reply_resolves_no_alert_and_a_short_one_is_found_later(source):
    fires = {"Long": (NOON - 600, NOON + 1500), "Short": (NOON + 100, NOON + 200)}

    def answer(path, params, headers):
        shown = {} if is_down else fires
        if path.endswith("alerts"):
            listed = [name for name, (start, end) in shown.items() if start <= now < end]
            data = {"alerts": [{"labels": {"alertname": name}, "state": "firing"} for name in listed]}
        else:
            steps = range(int(params["start"]), int(params["end"]) + 1, int(params["step"]))
            result = [
                {"metric": {"alertname": name}, "values": [[at, "1"] for at in steps if start <= at < end]}
                for name, (start, end) in shown.items()
            ]
            data = {"resultType": "matrix", "result": result}
        return {"status": "success", "data": data, **(STORE_DOWN if is_down else {})}

    with scripted_server(answer) as url:
        it = source("prometheus_alerts", url=url)
        for now, is_down in ((NOON + 600 * tick, tick == 1) for tick in range(4)):  # noqa: B007
            assert it.pull(now) is None
    assert [(event.at - NOON, event.labels["alertname"], event.labels["status"]) for event in it.events] == [
        (0, "Long", "firing"),
        (105, "Short", "firing"),
        (210, "Short", "resolved"),
        (1500, "Long", "resolved"),
    ]


def test_loki_sweeps_a_stretch_again_until_its_reply_is_whole(source):
    lines = {"a": int(NOON - 300) * 10**9, "b": int(NOON - 400) * 10**9}

    def answer(path, params, headers):
        shown = [app for app in ("a" if is_down else "ab") if int(params["start"]) <= lines[app] < int(params["end"])]
        result = [{"stream": {"app": app}, "values": [[str(lines[app]), "up"]]} for app in shown]
        return {"data": {"resultType": "streams", "result": result}, **(STORE_DOWN if is_down else {})}

    with scripted_server(answer) as url:
        it = source("loki", url=url, query="{}")
        for hour, is_down in enumerate([True, True, True, False]):  # noqa: B007
            assert it.pull(NOON + HOUR * hour) is None
    assert (it.count("service"), len(it.problems)) == ({"a": 1, "b": 1}, 1)


def test_a_polled_api_is_asked_again_from_before_its_partial_reply(source):
    asked = []

    def answer(path, params, headers):
        asked.append(params["since"])
        return {"items": [], "incomplete_results": len(asked) == 2}

    with scripted_server(answer) as url:
        it = source("http_poll", url=url, items="items", id_field="id", since_param="since")
        assert [it.pull(NOON + HOUR * hour) for hour in range(4)] == [None] * 4
    assert asked[0] < asked[1] == asked[2] < asked[3]
    assert "incomplete_results" in it.problems[0].text
