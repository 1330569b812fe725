import json

import pytest

CATALOG = """
name: shop
sources:
  - name: web
    connector: webhook
    config:
      event_time_field: ts
      text_template: "{message}"
      labels: [{name: service, primary: true}, {name: status}]
  - {name: jobs, connector: webhook, config: {event_time_field: ts, labels: [{name: service, primary: true}]}}
"""
AT = ("--at", "2026-03-03T10:20:30.5Z", "--window", "10m")


def event(time, service="cart", status=200, message="order 1 placed"):
    return {"ts": f"2026-03-03T{time}Z", "service": service, "status": status, "message": message}


@pytest.fixture(autouse=True)
def events(cli, tmp_path):
    web = [event("10:00:30.499999"), event("10:00:30.5"), event("10:10:30.499999"), event("10:10:30.5")]
    web += [event(f"10:15:{second:02}", "stock", 500, f"ERROR lock {second}\n\x1b[2Jlost") for second in range(20)]
    web += [event("10:20:30.499999"), event("10:20:30.5", "future")]
    (tmp_path / "catalog.yaml").write_text(CATALOG)
    for source, rows in (("web", web), ("jobs", [event("10:12:00")])):
        (tmp_path / source).write_text("\n".join(map(json.dumps, rows)))
        assert cli("ingest", source, source).code == 0


def test_stats_is_exact_at_any_boundary(cli):
    assert cli("stats", "--by", "status", *AT, "--json").rows == [
        {"value": "500", "now": 20, "before": 0},
        {"value": "200", "now": 2, "before": 2},
    ]


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ([], {"cart": 3, "stock": 20}),
        (["--source", "jobs"], {"cart": 1}),
        (["--where", "source=web", "--where", "status=200"], {"cart": 2}),
        (["--where", "status=200", "--where", "status=500"], {"cart": 2, "stock": 20}),
        (["--limit", "1"], {"stock": 20}),
    ],
)
def test_narrowing(cli, options, counts):
    rows = cli("stats", "--by", "service", *AT, *options, "--json").rows
    assert {row["value"]: row["now"] for row in rows} == counts


def test_read_gives_every_event_with_failures_first(cli):
    rows = cli("read", *AT, "--json").rows
    assert len({row["id"] for row in rows}) == 23
    assert rows[0] == {
        "id": rows[0]["id"],
        "at": "2026-03-03T10:15:19+00:00",
        "source": "web",
        "text": "ERROR lock 19\n\x1b[2Jlost",
        "labels": {"service": "stock", "status": "500"},
    }
    assert cli("read", *AT, "--limit", "5", "--page", "2", "--json").rows == rows[5:10]
    assert len(cli("read", *AT, "--contains", "LOCK 1", "--json").rows) == 11
    assert cli("read", "--contains", rows[0]["id"], "--json").rows == rows[:1]


def test_patterns_rows(cli):
    assert cli("patterns", *AT, "--source", "web", "--json").rows[1:] == [
        {"template": "order <*> placed", "now": 2, "before": 2, "example": "order 1 placed"}
    ]


def test_suspects_rows(cli):
    first = cli("suspects", "--by", "service", *AT, "--json").rows[0]
    assert list(first) == ["key", "score", "reasons"]
    assert first["key"] == "stock" and "20 of 20" in first["reasons"][0]


@pytest.mark.parametrize("command", [("stats", "--by", "service"), ("read",), ("patterns",), ("suspects",)])
def test_for_people(cli, command):
    shown = cli(*command, *AT)
    assert shown.code == 0 and ("stock" in shown.out or "lock" in shown.out) and "\x1b" not in shown.out
    empty = cli(*command, "--json")
    assert empty.rows == [] and "Events run from 2026-03-03T10:00:30" in empty.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("stats", "--by", "servce"), "did you mean 'service'"),
        (("suspects", "--by", "statis"), "did you mean 'status'"),
        (("read", "--where", "servce=cart"), "did you mean 'service'"),
        (("patterns", "--source", "job"), "did you mean 'jobs'"),
        (("read", "--limit", "0"), "limit"),
    ],
)
def test_mistakes_exit_2(cli, arguments, message):
    done = cli(*arguments)
    assert (done.code, done.out) == (2, "")
    assert message in done.err
