import json
import socket
import subprocess
import sys

import pytest

from support.sources import NOON, ndjson

EVENTS = ndjson({"ts": NOON + n, "service": "cart", "status": 200, "message": "done"} for n in range(3))


@pytest.fixture(autouse=True)
def catalog(cli):
    cli("init", "--source", "webhook")


def test_files_are_counted_together_and_rejected_lines_kept(cli, tmp_path):
    (tmp_path / "a.ndjson").write_text(EVENTS + "oops \x1b]0;title\x07\n")
    done = cli("ingest", "events", "a.ndjson", "a.ndjson", "--json")
    assert done.rows == [{"accepted": 3, "duplicates": 3, "rejected": 2}]
    assert "a.ndjson: line 4: not JSON" in done.err
    assert [(row["source"], row["line"]) for row in cli("rejected", "--json").rows] == [("events", 4)]
    assert "oops" in (shown := cli("rejected", "events").out) and "\x1b" not in shown


def test_mistakes(cli, tmp_path):
    (tmp_path / "bad").write_text("oops\n")
    assert cli("ingest", "events", "bad").code == 1
    assert (
        cli("ingest", "events").code
        == cli("ingest", "events", "missing").code
        == cli("ingest", "events", ".").code
        == 2
    )
    assert "did you mean 'events'" in cli("ingest", "event", "bad").err


def test_standard_input_and_no_prefect():
    code = "import sys, prefect_triage.cli.commands.serve; from prefect_triage.cli import main"
    code += "; main.run(sys.argv[1:]); assert 'prefect' not in sys.modules"
    command = [sys.executable, "-c", code, "ingest", "events", "-", "--json"]
    done = subprocess.run(command, input=EVENTS, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == {"accepted": 3, "duplicates": 0, "rejected": 0}


def test_serve_on_a_port_that_is_taken(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("serve", "--port", taken.getsockname()[1])
    assert done.code == 1
    assert "choose another --host or --port" in done.err


def test_a_log_in_another_format_is_pointed_to_the_format_key(cli, tmp_path):
    (tmp_path / "app.log").write_text("12:00 started\n")
    assert "give the source a `format`" in cli("ingest", "events", "app.log").err


def test_json_output_cannot_drive_a_terminal(cli, tmp_path):
    service = "cart\x9b2J\u202e\u2028"
    (tmp_path / "a").write_text(ndjson([{"ts": NOON, "service": service + "!"}]))
    cli("ingest", "events", "a")
    done = cli("stats", "--by", "service", "--at", "2026-03-02T12:01:00Z", "--json")
    assert done.out.isascii() and done.rows[0]["value"] == service + "!"


def test_init_ingest_and_replay_say_that_times_were_not_read(cli, tmp_path):
    (tmp_path / "job.log").write_text("started\nstopped\n")
    assert "each event's arrival" in cli("init", "--from", "job.log", "--catalog", "job.yaml").out
    for command in (("ingest", "job", "job.log"), ("replay", "--events", "job=job.log")):
        assert "times of 2 events of source job were not read" in cli(*command, "--catalog", "job.yaml").err


def test_a_compose_log_is_watched_by_container(cli, tmp_path):
    (tmp_path / "up.log").write_text(
        "".join(f"{name}-1  | 2026-03-02 12:00:00 a, b\n" for name in ("db", "db", "cart"))
    )
    assert "entity        container" in cli("init", "--from", "up.log", "--catalog", "up.yaml").out
