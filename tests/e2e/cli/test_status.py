import time
from uuid import uuid4

import pytest

from prefect_triage.tasks.publish.notifications import send_messages
from support.incidents import failing, saved, with_model
from support.model_server import Failure, ModelServer
from support.prefect_server import wait_for
from support.receivers import Receiver
from support.timelines import Timeline, chain, minute


def status(cli):
    """The report, and its problems by kind."""
    finished = cli("status", "--json")
    code, finished.code = finished.code, 0
    (report,) = finished.rows
    assert code == (0 if report["ok"] else 1) and report["ok"] == (not report["problems"])
    return report, {each["kind"]: f"{each['text']} => {each['fix']}" for each in report["problems"]}


@pytest.fixture
def at(monkeypatch, cli):
    return lambda minutes: monkeypatch.setattr(time, "time", lambda: minute(minutes))


def test_without_a_server_it_says_so_and_tells_the_rest(cli, at, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    failing(saved(chain())).tick(70)
    at(71)
    report, problems = status(cli)
    assert problems == {"server": "no Prefect server is running => start `prefect-triage up`, or set PREFECT_API_URL"}
    assert report["open_incidents"] == 1 and [agent["runs"] for agent in report["agents"]] == [1, 1]
    at(95)
    assert "overdue by 15m: watch" in status(cli)[1]["overdue"]
    out = cli("status").out
    assert out.startswith("shop has 2 problems.") and "Fix: " in out and max(map(len, out.splitlines())) <= 80


def test_a_spent_cap_and_its_unreviewed_signals(cli, at, database_url):
    failing(saved(chain(rca={"daily_cap": 1}, database=database_url)), services=("checkout", "search")).tick(70)
    at(71)
    report, problems = status(cli)
    assert "rca may run 1 times in 24h => raise its `daily_cap`" in problems["limit"]
    assert [(row["key"], row["why"]) for row in report["unreviewed"]] == [("search", "rca did not conclude (1 try)")]
    at(71 + 24 * 60)
    assert "limit" not in status(cli)[1]


def test_a_failing_model_shows_until_a_run_ends_well(cli, at):
    with ModelServer([Failure(401, "bad key")]) as server:
        timeline = failing(saved(with_model(server)))
        timeline.traffic(70, 80, status="500", per_minute=30)
        timeline.tick(70)
    at(71)
    assert "(r2, " in (problem := status(cli)[1]["model"]) and "401" in problem and "rerun r2" in problem
    timeline.deploy(saved(chain()))
    timeline.tick(80)
    assert "model" not in status(cli)[1]


def test_a_failing_source_a_waiting_handoff_and_an_unsent_message(cli, at):
    with Receiver() as hook:
        catalog = chain(rca={"webhook_url": hook.url})
        catalog["sources"] = [*catalog["sources"], {"name": "log", "connector": "file", "config": {"path": "a.log"}}]
        timeline = failing(saved(catalog), services=("checkout", "search"))
        first, _ = timeline.execute(timeline.judge(70).runs[0]).handoffs
        timeline.execute(first)
        hook.replies = [(404, {})]
        send_messages(timeline.project, minute(70))
    timeline.project.events.states.failed("log", minute(70), "permission denied")
    at(75)
    _, problems = status(cli)
    assert "source log is unreachable since" in problems["source"] and "permission denied" in problems["source"]
    assert "1 run not started after 5m" in problems["waiting"]
    assert "1 message not sent to the webhook_url of rca: it answered 404" in problems["notification"]


def test_a_catalog_that_watches_nothing(cli):
    Timeline(saved(chain(trigger={"paused": True})))
    assert "no trigger is watching" in status(cli)[1]["paused"]


def test_it_follows_a_project_from_undeployed_to_watching(cli, prefect_api, prefect_server):
    name = f"status-{uuid4().hex[:6]}"
    catalog = saved(chain(name=name, work_pool=name, trigger={"condition": {"every": "1d"}}))
    assert status(cli)[1].keys() == {"not_deployed"}
    assert cli("deploy").code == 0
    (unworked,) = status(cli)[1].values()
    assert unworked.startswith("no worker") and unworked.endswith(f"prefect worker start --pool {name} --type triage")
    prefect_server.post(f"/work_pools/{name}/workers/heartbeat", name="one", heartbeat_interval_seconds=300)
    assert status(cli)[1] == {"worker": unworked}, "that worker has polled only other queues"
    prefect_server.post(f"/work_pools/{name}/get_scheduled_flow_runs", work_queue_names=[name])
    queue = f"/work_pools/{name}/queues/{name}"
    wait_for(lambda: prefect_server.get(queue)["status"] == "READY", "the poll to be recorded")
    report, problems = status(cli)
    assert (problems, report["workers"]) == ({}, 1) and cli("status").out.startswith(f"{name} is watching.")

    deployment = prefect_server.get(f"/deployments/name/triage/{name}:watch")
    prefect_server.post(f"/deployments/{deployment['id']}/pause_deployment")
    prefect_server.request("PATCH", f"/work_pools/{name}", {"is_paused": True})
    assert "work-pool resume" in status(cli)[1]["worker"]
    prefect_server.request("PATCH", queue, {"is_paused": True})
    catalog["agents"][1]["concurrency"] = 9
    saved(catalog)
    _, problems = status(cli)
    assert "paused in Prefect" in problems["paused"] and "work-queue resume" in problems["worker"]
    assert "changed since the last deploy" in problems["not_deployed"]
