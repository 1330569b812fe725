"""Against real Prometheus, node exporter and Alertmanager."""

import time
from collections import defaultdict
from contextlib import contextmanager
from importlib.resources import files
from itertools import pairwise

import httpx
import pytest
import yaml

from prefect_triage.core.text.format import iso
from support.prefect_server import wait_for
from support.sources import program, scripted_server, serving

# bcrypt of "hunter2", at the lowest cost
USERS = {"basic_auth_users": {"triage": "$2b$04$eGCCdT/JmFork/CshzVO4uRQCozItgrFUHqB/F20Gv6SmbgrS4qjq"}}
LOGIN = {"username": "triage", "password": "hunter2"}
ALERTS = [
    {"alert": "Always", "expr": "vector(1)", "labels": {"severity": "page"}, "annotations": {"summary": "It burns"}},
    {"alert": "Flapping", "expr": "vector(time() % 6) < 3"},
]


@pytest.fixture(scope="module")
def prometheus(need, free_port, tmp_path_factory):
    folder, port, node_port = tmp_path_factory.mktemp("prometheus"), free_port(), free_port()
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yml"],
        "scrape_configs": [{"job_name": "node", "static_configs": [{"targets": [f"127.0.0.1:{node_port}"]}]}],
    }
    for name, content in {
        "prometheus": config,
        "rules": {"groups": [{"name": "all", "rules": ALERTS}]},
        "web": USERS,
    }.items():
        (folder / f"{name}.yml").write_text(yaml.safe_dump(content))
    node = [need("prometheus-node-exporter", "node_exporter"), f"--web.listen-address=127.0.0.1:{node_port}"]
    node += ["--collector.disable-defaults", "--collector.filesystem", "--collector.meminfo"]
    server = [
        need("prometheus"),
        "--config.file=prometheus.yml",
        "--web.config.file=web.yml",
        "--storage.tsdb.path=data",
    ]
    url, auth = f"http://127.0.0.1:{port}", tuple(LOGIN.values())
    with (
        program(node, folder / "node.log", f"http://127.0.0.1:{node_port}/metrics"),
        program([*server, f"--web.listen-address=127.0.0.1:{port}"], folder / "log", f"{url}/-/ready", auth=auth),
        httpx.Client(base_url=url, auth=auth, trust_env=False) as api,
    ):
        wait_for(
            lambda: api.get("/api/v1/query", params={"query": "up offset 2s"}).json()["data"]["result"], "a scrape"
        )
        api.config = {"url": url, **LOGIN}
        yield api


def test_no_step_is_missed_or_doubled_between_readings(source, prometheus):
    it = source("prometheus", "10s", backfill="3h", queries=[{"promql": "vector(time())"}], **prometheus.config)
    now = time.time()
    assert [it.pull(now - 1800), it.pull(now - 1800), it.pull(now)] == [None] * 3
    times = [event.at for event in it.events]
    assert times == [event.numbers["value"] for event in it.events]
    assert {later - earlier for earlier, later in pairwise(times)} == {10}
    assert len(times) == 3.5 * 360


def test_a_remote_store_that_fails_is_a_problem_and_doubles_nothing(source, need, free_port, tmp_path):
    with scripted_server(dict) as refuses_posts:
        remote = {"remote_read": [{"url": refuses_posts, "read_recent": True}]}
        (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(remote))
        address, now = f"127.0.0.1:{free_port()}", time.time()
        server = [need("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        with program([*server, f"--web.listen-address={address}"], tmp_path / "log", f"http://{address}/-/ready"):
            it = source("prometheus", url=f"http://{address}", backfill="10m", queries=[{"promql": "up or vector(1)"}])
            assert [it.pull(now - 600), it.pull(now)] == [None, None]
    assert len(it.events) == 20
    assert "only a part of the data: remote_read" in it.problems[0].text


def test_the_example_reads_the_node_exporter(source, prometheus):
    example = yaml.safe_load(files("prefect_triage.catalog").joinpath("examples/prometheus.yaml").read_text())
    it = source("prometheus", "1s", **example["sources"][0]["config"] | prometheus.config | {"backfill": "1m"})
    assert it.pull() is None
    by_type = {event.labels["event_type"]: event for event in it.events}
    assert by_type["up"].numbers == {"value": 1}
    assert by_type["up"].labels["job"] == "node"
    assert 0 < by_type["memory_used_pct"].numbers["value"] < 100
    assert by_type["up"].text == f"up 1 instance={by_type['up'].labels['instance']} job=node"


def test_a_wrong_query_is_reported_and_the_others_go_on(source, prometheus):
    queries = [
        {"promql": "rate(", "event_type": "typo"},
        {"promql": "vector(0.5)", "text": "load {value}"},
        {"promql": "0/0"},
    ]
    it = source("prometheus", backfill="5m", queries=queries, **prometheus.config)
    assert "query typo" in (error := it.pull()) and "parse error" in error
    assert it.texts == ["load 0.5"] * 5


def test_a_wrong_password_is_reported(source, prometheus):
    it = source("prometheus", queries=[{"promql": "up"}], **prometheus.config | {"password": "another"})
    assert "401; check the source's credentials" in it.pull()


def test_saved_replies(source, prometheus):
    it = source("prometheus")
    assert it.load(prometheus.get("/api/v1/query", params={"query": "up"}).content).accepted == 1
    assert it.count("event_type", "job") == {("up", "node"): 1}
    assert source("prometheus_alerts").load(prometheus.get("/api/v1/alerts").content, "alerts").accepted >= 1


def test_alerts_that_came_and_went_between_readings(source, prometheus):
    it = source("prometheus_alerts", "1s", **prometheus.config)
    assert it.pull() is None
    time.sleep(11)
    assert it.pull() is None
    statuses = defaultdict(list)
    for event in it.events:
        statuses[event.labels["alertname"]].append(event.labels["status"])
    assert statuses["Always"] == ["firing"]
    assert "Always firing: It burns (severity=page)" in it.texts
    assert len(statuses["Flapping"]) >= 3
    assert all(earlier != later for earlier, later in pairwise(statuses["Flapping"]))


@contextmanager
def alertmanager(binary, port, folder, endpoint):
    authorization = {"credentials": endpoint.headers["authorization"].split()[1]}
    hook = {"url": str(endpoint.base_url.join("/ingest/it")), "http_config": {"authorization": authorization}}
    route = {"receiver": "triage", "group_wait": "0s", "group_interval": "1s", "repeat_interval": "1s"}
    config = {"route": route, "receivers": [{"name": "triage", "webhook_configs": [hook]}]}
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    options = ["--config.file=alertmanager.yml", "--storage.path=am", "--cluster.listen-address="]
    url = f"http://127.0.0.1:{port}"
    with (
        program([binary, *options, f"--web.listen-address=127.0.0.1:{port}"], folder / "am.log", f"{url}/-/ready"),
        httpx.Client(base_url=url, trust_env=False) as api,
    ):
        yield api


def test_alertmanagers_reminders_are_not_new_alerts(source, need, free_port, tmp_path):
    binary, it = need("prometheus-alertmanager", "alertmanager"), source("alertmanager")
    alerts = [{"labels": {"alertname": "DiskFull", "instance": host}} for host in ("db-1", "db-2")]
    with serving(it.path) as endpoint, alertmanager(binary, free_port(), tmp_path, endpoint) as api:

        def posts():
            lines = api.get("/metrics").text.splitlines()
            return next(
                int(line.split()[1])
                for line in lines
                if line.startswith('alertmanager_notifications_total{integration="webhook"')
            )

        api.post("/api/v2/alerts", json=alerts).raise_for_status()
        wait_for(lambda: posts() >= 3, "two reminders")
        api.post("/api/v2/alerts", json=[alerts[0] | {"endsAt": iso(time.time())}]).raise_for_status()
        wait_for(lambda: "resolved" in it.count("status"), "the alert to resolve")
    assert it.count("instance", "status") == {("db-1", "firing"): 1, ("db-2", "firing"): 1, ("db-1", "resolved"): 1}


def test_saved_alertmanager_posts(source, cases):
    it = source("alertmanager")
    for path in (cases / "wire" / "alertmanager").iterdir():
        assert it.load(path).accepted == 1
    assert it.count("status") == {"firing": 2, "resolved": 1}
