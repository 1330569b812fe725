import json
import os
import socket
import subprocess
import sys

import pytest

from prefect_triage.cli.demo.shop import shop_events
from support.prefect_server import processes_with

FAULTS = {"checkout": "gift_card_id", "payments": "GATEWAY_KEY_PATH", "db-1": "/var"}
FLOW_FAULTS = {"invoices/prod": "12,50 EUR", "revenue-report/prod": "no such column", "warehouse": "is paused"}


def test_the_demo_reaches_each_root_cause_and_leaves_the_user_alone(tmp_path):
    scratch, theirs = tmp_path / ("too-long-for-a-socket" * 4), tmp_path / "theirs"
    scratch.mkdir()
    theirs.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as their_server:
        api = f"http://127.0.0.1:{their_server.getsockname()[1]}/api"
        (theirs / ".env").write_text(f"PREFECT_API_URL={api}\n")
        env = {"PREFECT_API_URL": api, "PREFECT_HOME": str(theirs), "STARTED_IN": str(theirs)}
        finished = subprocess.run(
            [sys.executable, "-m", "prefect_triage.cli", "demo", "--exit", "--json"],
            cwd=theirs,
            env=os.environ | env | {"HOME": str(theirs), "TMPDIR": str(scratch)},
            capture_output=True,
            text=True,
        )
        their_server.setblocking(False)
        with pytest.raises(BlockingIOError):
            their_server.accept()

    assert finished.returncode == 0, finished.stderr
    runs = {run["id"]: run for run in map(json.loads, finished.stdout.splitlines())}
    causes = [run for run in runs.values() if run["agent"] == "rca" and run["status"] == "ok"]
    notes = {finding["key"]: finding for run in causes for finding in run["findings"]}
    assert len(causes) == 6 and notes.keys() == (FAULTS | FLOW_FAULTS).keys()
    assert all(clue in notes[key]["headline"] for key, clue in FLOW_FAULTS.items())
    assert all(notes[key]["verdict"] == "rca" and clue in notes[key]["summary"] for key, clue in FAULTS.items())
    assert all(runs[run["parent_id"]]["outcome"] == "finding" and run["flow_run_id"] for run in causes)
    assert "Prefect UI    http://127.0.0.1:" in finished.stderr
    assert [path.name for path in theirs.iterdir()] == [".env"] and not (tmp_path / "state").exists()
    assert list(scratch.iterdir()) == [] and processes_with("STARTED_IN", str(theirs)) == []


def test_the_shop_tells_one_story_however_it_is_cut():
    whole, first, second = (shop_events(1000.5, *span) for span in ((0, 2000), (0, 777), (777, 2000)))
    assert whole == {source: first[source] + second[source] for source in whole}


@pytest.mark.parametrize("start", ["00:00:00", "00:07:31", "03:29:59", "12:30:01", "17:44:10", "23:59:59"])
def test_the_three_faults_and_nothing_else_stand_out_at_any_time_of_day(start, tmp_path):
    from contextlib import closing
    from pathlib import Path

    from prefect_triage.cli.demo.command import load_history
    from prefect_triage.cli.options import Common, parse_time
    from prefect_triage.core.detect.engine import Engine

    origin = parse_time(f"2026-03-03T{start}")
    project = Common(catalog=Path(__file__).parents[3] / "catalog/examples/shop.yaml").open()
    with closing(project.db):
        load_history(project, origin)
        flagged = []
        for trigger in project.catalog.triggers:
            engine = Engine(project.events, project.catalog, trigger, project.catalog.agents_on(trigger)[0].params)
            flagged.append({signal.entity.key for signal in engine.signals(origin - trigger.step, origin)})
    assert flagged == [*({key} for key in FAULTS), set()]
