"""A reply of 200 means stored, whatever happens to the database, and `/health` says when it cannot be."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from fastapi.testclient import TestClient
from sqlalchemy import event

from prefect_triage.core.rules.project import open_project
from prefect_triage.core.server import storage
from prefect_triage.core.server.ingest import create_app
from prefect_triage.core.server.ingest_token import ingest_token
from prefect_triage.core.store import disk
from prefect_triage.core.store.events.problems import take_untold
from support.stores import served_catalog


class Served:
    def __init__(self, database):
        self.catalog = served_catalog(database=str(database))
        self.project = open_project(self.catalog, str)
        headers = {"Authorization": f"Bearer {ingest_token(self.project.settings)}"}
        self.client = TestClient(create_app(self.project), headers=headers)

    def statuses(self, text="done"):
        """Those of a post, and of `/health` after it."""
        return self.client.post("/ingest/web", json={"text": text}).status_code, self.client.get("/health").status_code

    def stored(self):
        """How many events a new command would find. It makes the database if there is none."""
        project = open_project(self.catalog, str)
        with closing(project.db):
            return project.events.states.get("web").accepted


@pytest.fixture
def file(tmp_path):
    return tmp_path / "data" / "triage.db"


@pytest.mark.parametrize("deleted", ["the file", "its folder"])
def test_posts_are_refused_while_the_database_is_gone_and_go_to_the_next_one(file, deleted):
    served = Served(file)
    assert served.statuses() == (200, 200)
    file.unlink() if deleted == "the file" else shutil.rmtree(file.parent)
    health = served.client.get("/health")
    assert health.status_code == 503 and str(file) not in health.text
    assert served.statuses() == (503, 503) and not file.exists()
    assert served.stored() == 0
    assert served.statuses() == (200, 200) and served.stored() == 1


def test_a_database_that_another_process_makes_before_the_endpoint_notices_gets_the_next_post(file):
    served = Served(file)
    assert served.statuses() == (200, 200)
    file.unlink()
    script = "import sys; from support.stores import open_database; open_database(sys.argv[1]).close()"
    subprocess.run([sys.executable, "-c", script, file], cwd=Path(__file__).parents[2], check=True)
    assert served.statuses() == (200, 200) and served.stored() == 1


def test_a_post_during_which_the_file_goes_is_refused(file):
    served = Served(file)
    event.listen(served.project.db.engine, "commit", lambda _: file.unlink(missing_ok=True))
    assert served.statuses() == (503, 503)


def test_a_deleted_log_loses_no_post(file):
    served = Served(file)
    assert served.statuses() == (200, 200)
    Path(f"{file}{disk.LOG}").unlink()
    assert [served.statuses()[0] for _ in range(2)] == [503, 200] and served.stored() == 2


def test_a_dropped_schema_is_refused_until_it_is_back(postgres_url):
    served = Served(postgres_url)
    assert served.statuses() == (200, 200)
    with psycopg.connect(postgres_url) as connection:
        (schema,) = connection.execute("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'triage%'").fetchone()
        connection.execute(f"DROP SCHEMA {schema} CASCADE")
    assert served.statuses() == (503, 503) and served.stored() == 0
    assert served.statuses() == (200, 200) and served.stored() == 1


def test_health_fails_with_a_write_and_recovers_without_a_post(file, monkeypatch):
    served = Served(file)
    monkeypatch.setattr(storage, "RETRY_S", 0)

    def allow(pages):
        with served.project.db.read() as connection:
            connection.exec_driver_sql(f"PRAGMA max_page_count = {pages}")

    allow(1)
    assert served.statuses(os.urandom(50_000).hex()) == (503, 503)
    allow(100_000)
    assert served.client.get("/health").json() == {"status": "ok"}


def test_a_full_disk_is_a_problem_until_people_are_told_and_there_is_room(file, monkeypatch):
    served, later = Served(file), time.time() + 7200
    events = served.project.events
    with monkeypatch.context() as full:
        full.setattr(disk, "is_short_of_room", lambda _: True)
        assert served.statuses() == (503, 503)
    events.make_room(later)
    with served.project.db.write("rules") as connection:
        assert [problem.key for problem in take_untold(connection)] == ["disk-full"]
    events.make_room(later)
    assert events.problems.current(later) == [] and served.statuses() == (200, 200)
