"""The database fills a real disk: a small one in memory, which only the test's own process can see."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import os, sys, time
from fastapi.testclient import TestClient
from prefect_triage.core.store.disk import NoRoomError
from prefect_triage.core.rules.project import open_project
from prefect_triage.core.server import storage
from prefect_triage.core.server.ingest import create_app
from prefect_triage.core.server.ingest_token import ingest_token
from support.stores import batch_of, served_catalog

folder, to_the_last_byte = sys.argv[1], sys.argv[2] == "True"
storage.RETRY_S, now = 0, time.time()
served = open_project(served_catalog(database=f"{folder}/triage.db"), str)
client = TestClient(create_app(served), headers={"Authorization": f"Bearer {ingest_token(served.settings)}"})

def statuses():
    return client.post("/ingest/web", json={"text": "done"}).status_code, client.get("/health").status_code

try:
    for turn in range(2000):  # eight days of events, of which retention takes less than a quarter
        at = now - 86_400 * (8 if turn < 110 else 0)
        served.events.append("web", batch_of([{"at": at, "text": os.urandom(500).hex()} for _ in range(200)]), now=at)
except NoRoomError:
    pass
if to_the_last_byte:
    os.system(f"head -c 100000000 /dev/zero > {folder}/other 2> /dev/null")
assert statuses() == (503, 503)
assert [problem.key for problem in served.events.problems.current(now)] == ["disk-full"]

tick = open_project(served_catalog(database=f"{folder}/triage.db", retention="5d"), str)
tick.events.make_room(now)
if to_the_last_byte:
    os.remove(f"{folder}/other")
    assert os.path.getsize(f"{folder}/triage.db") < 65 * 2**20
assert client.get("/health").status_code == 200
assert statuses() == (200, 200)
with tick.db.read() as connection:
    assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
"""


@pytest.mark.parametrize("to_the_last_byte", [False, True], ids=["alone", "with another program"])
def test_retention_frees_room_and_ingest_goes_on(tmp_path, need, to_the_last_byte):
    mount = f'mount -t tmpfs -o size=96m none {tmp_path}/disk && exec "$@"'
    on_a_small_disk = [need("unshare"), "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    (tmp_path / "disk").mkdir()
    if subprocess.run([*on_a_small_disk, "true"], capture_output=True).returncode:
        pytest.skip("this system lets no user mount a private disk")
    command = [*on_a_small_disk, sys.executable, "-c", SCRIPT, tmp_path / "disk", str(to_the_last_byte)]
    finished = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr[-1500:]
