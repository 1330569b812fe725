"""The README's steps for a team that already has a Prefect server, with a flow that really fails."""

import json
import subprocess
import sys

import pytest

from support.manual import shell
from support.prefect_server import kill_tree, wait_for

FAILING_FLOW = """
from prefect import flow, task

@task
def load_orders():
    raise KeyError("customer_id")

@flow(name="nightly-import")
def nightly_import():
    load_orders()

for _ in range(3):
    nightly_import(return_state=True)
"""


@pytest.mark.timeout(480)
def test_three_commands_give_a_note_that_names_the_exception(prefect_api, tmp_path):
    subprocess.run([sys.executable, "-c", FAILING_FLOW], check=True, capture_output=True)
    folder = tmp_path / "empty"
    folder.mkdir()

    def note():
        cards = map(json.loads, shell("prefect-triage findings --json", folder).splitlines())
        return next((card for card in cards if "nightly-import" in card["key"] and card["verdict"] == "rca"), None)

    assert "KeyError: 'customer_id'" in shell("prefect-triage why nightly-import --json", folder)
    shell("prefect-triage init", folder)
    up = subprocess.Popen([sys.executable, "-m", "prefect_triage.cli", "up"], cwd=folder, stdout=subprocess.PIPE)
    try:
        assert up.stdout.readline().startswith(b"Watching")
        card = wait_for(note, "a root-cause note", timeout=300)
    finally:
        kill_tree(up)
        up.stdout.close()
    assert "KeyError" in card["headline"]
    assert "customer_id" in card["summary"]
    print(shell(f"prefect-triage findings; prefect-triage show {card['id']}; prefect-triage runs", folder))
