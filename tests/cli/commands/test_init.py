import json

import jsonschema
import pytest
import yaml

from prefect_triage.core.sources.registry import BUILT_IN
from support.sources import NOON, ndjson


def written(folder):
    return yaml.safe_load((folder / "catalog.yaml").read_text(encoding="utf-8"))


@pytest.mark.parametrize("connector", BUILT_IN)
def test_each_example_passes_check_and_the_schema(cli, tmp_path, connector):
    assert cli("init", "--source", connector.upper(), "--json").rows[0]["connector"] == connector
    assert cli("check").code == 0
    jsonschema.validate(written(tmp_path), json.loads((tmp_path / "catalog.schema.json").read_text()))


def test_the_default_is_prefect_with_a_name(cli, tmp_path):
    cli("init")
    assert written(tmp_path)["sources"][0]["connector"] == "prefect"
    assert "-catalog-" in written(tmp_path)["name"]


def test_nothing_is_overwritten(cli, tmp_path):
    for name in ("catalog.yaml", "catalog.schema.json"):
        (tmp_path / name).write_text("mine")
    assert (cli("init").code, cli("init", "--catalog", "other.yaml").code) == (2, 0)
    assert {(tmp_path / name).read_text() for name in ("catalog.yaml", "catalog.schema.json")} == {"mine"}


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (["--source", "promethus"], "did you mean 'prometheus'"),
        (["--from", "gone"], "not a file"),
        (["--from", "empty"], "is empty"),
    ],
)
def test_a_mistake_writes_nothing(cli, tmp_path, arguments, why):
    (tmp_path / "empty").touch()
    assert why in cli("init", *arguments).err
    assert not (tmp_path / "catalog.yaml").exists()


@pytest.fixture
def proposed(cli, tmp_path):
    """The source that `init --from` writes, once it has been shown to load its own sample."""

    def propose(name, content):
        (tmp_path / name).write_text(content, encoding="utf-8")
        (made,) = cli("init", "--from", name, "--json").rows
        loaded = cli("ingest", made["source"], name, "--json")
        assert (loaded.rows[0]["accepted"] > 0, loaded.err) == (True, "")
        return written(tmp_path)["sources"][0]

    return propose


def test_from_nested_json(proposed):
    events = (
        {
            "meta": {"sent_at": (NOON + n) * 1000, "request_id": f"r{n}", "user_id": n % 3},
            "service": {"name": f"svc-{n % 4}"},
            "region": "ab"[n % 2],
            "statusCode": (200, 500)[n % 9 == 0],
            "bytes": 1_500_000_000 + n,
            "password": "hunter2",
            "msg": f"served item {n}",
        }
        for n in range(40)
    )
    assert proposed("Web Logs.ndjson", ndjson(events))["config"] == {
        "event_time_field": "meta.sent_at",
        "text_template": "{msg}",
        "labels": [
            {"name": "service_name", "field": "service.name", "primary": True},
            {"name": "status_code", "field": "statusCode"},
            {"name": "region"},
            {"name": "bytes", "type": "number"},
        ],
    }


def test_from_a_spreadsheet(proposed):
    rows = "".join(f"{day:02}/02/2026 10:00;db-{day % 2};{day},5%\n" for day in range(1, 20))
    assert proposed("disks.txt", "When;Host;Used %\n" + rows)["config"] == {
        "format": "csv",
        "event_time_field": "When",
        "time_format": "%d/%m/%Y %H:%M",
        "labels": [
            {"name": "host", "field": "Host", "primary": True},
            {"name": "used_pct", "field": "Used %", "type": "number"},
        ],
    }


def test_a_date_that_could_be_either_is_not_guessed(cli, tmp_path):
    (tmp_path / "a.csv").write_text("when,host\n01/02/2026 10:00,a\n")
    assert "whether the day or the month comes first" in cli("init", "--from", "a.csv").err


def test_odd_names_stay_names(proposed):
    config = proposed(
        "2026.json", ndjson([{"ts": NOON, "source": "a", "#yes\n- no": "b", "größe": 1, "on": "c", "{x}": "d"}] * 4)
    )["config"]
    assert {label.get("field", label["name"]) for label in config["labels"]} == {"source", "#yes\n- no", "größe", "on"}


@pytest.mark.parametrize(
    ("line", "format"),
    [
        ('::1 - - [02/Mar/2026:12:00:00 +0000] "GET / HTTP/1.1" 200 7', "access"),
        ('ts=2026-03-02T12:00:00Z app=cart msg="up, at last"', "logfmt"),
        ("2026-03-02 12:00:00,123 INFO up, at last", "text"),
        ("[2026-03-02 12:00:00] INFO up", "text"),
        ('{"log": "up\\n", "stream": "stdout", "time": "2026-03-02T12:00:00Z"}', "docker"),
        ('{"__REALTIME_TIMESTAMP": "1772452800000000", "MESSAGE": "up"}', "journald"),
    ],
)
def test_from_logs(proposed, line, format):
    assert proposed("app.log", f"{line}\n" * 3)["config"]["format"] == format


@pytest.mark.parametrize("connector", ["alertmanager", "github", "kubernetes", "otlp"])
def test_from_a_systems_own_payload(proposed, cases, connector):
    assert proposed("saved.json", min((cases / "wire" / connector).iterdir()).read_text())["connector"] == connector
