import time

import psycopg
import pytest

from prefect_triage.core.sources.connectors import postgres

TABLE = 'CREATE TABLE "Jobs" (id serial PRIMARY KEY, at timestamptz DEFAULT now(), name text, detail jsonb)'
INSERT = 'INSERT INTO "Jobs" (name) VALUES (%s)'


@pytest.fixture
def database(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(TABLE)
        yield connection


@pytest.fixture
def jobs(source, postgres_url):
    usual = {"dsn": postgres_url, "table": "public.Jobs", "cursor_column": "id", "labels": [{"name": "name"}]}
    return lambda **config: source("postgres", **usual | config)


@pytest.mark.parametrize("column", ["id", "at"])
def test_rows_that_share_a_cursor_value_across_pages_are_each_read_once(database, jobs, monkeypatch, column):
    monkeypatch.setattr(postgres, "_PAGE", 10)
    it, now = jobs(cursor_column=column, event_time_field="at"), time.time()
    for reading in range(3):
        database.execute("""INSERT INTO "Jobs" (name) SELECT 'export' FROM generate_series(1, 30)""")
        assert it.pull(now + reading * 600) is None
    assert it.count("name") == {"export": 90}


def test_a_row_that_commits_after_a_later_one_is_not_lost(database, jobs, postgres_url):
    it, now = jobs(), time.time()
    database.execute(INSERT, ["first"])
    it.pull(now - 3600)
    with psycopg.connect(postgres_url) as slow:
        slow.execute(INSERT, ["slow"])
        database.execute(INSERT, ["quick"])
        it.pull(now)
    it.pull(now + 600)
    assert it.count("name") == {"first": 1, "slow": 1, "quick": 1}


def test_identical_rows_of_a_view_all_count(database, jobs):
    database.execute("""INSERT INTO "Jobs" (name, detail) VALUES ('a', '{"n": 1}'), ('a', '{"n": 1}')""")
    database.execute('CREATE VIEW recent AS SELECT at, name, detail FROM "Jobs"')
    it = jobs(table="recent", cursor_column="at", columns=["detail"], labels=[{"name": "n", "field": "detail.n"}])
    assert it.pull() is it.pull() is None
    assert (it.texts, it.count("n")) == (['{"detail":{"n":1}}'] * 2, {"1": 2})


def test_the_first_reading_goes_back_only_so_far(database, jobs):
    database.execute("""INSERT INTO "Jobs" (name, at) VALUES ('old', now() - interval '2 days'), ('new', now())""")
    it = jobs(event_time_field="at")
    it.pull()
    assert it.count("name") == {"new": 1}


def test_names_stay_names_and_mistakes_are_reported(database, jobs, free_port):
    assert "does not exist" in jobs(table='Jobs"; DROP TABLE "Jobs').pull()
    assert "did you mean 'id'" in jobs(cursor_column="idd").pull()
    error = jobs(dsn=f"postgresql+asyncpg://app:hunter2@127.0.0.1:{free_port()}/shop").pull()
    assert error.startswith("cannot reach PostgreSQL")
    assert "hunter2" not in error + jobs(dsn="hunter2").pull()
    assert jobs().pull() is None
