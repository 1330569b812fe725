"""The migrations make the tables that the code declares, and open what earlier releases wrote."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlmodel import SQLModel

from prefect_triage.catalog.errors import StoreError
from prefect_triage.core.store.database import REVISION, Database, database_url
from prefect_triage.core.store.tables import outbox, runs  # noqa: F401  they fill the metadata
from support.released import CATALOG, contents
from support.stores import open_database
from support.timelines import Timeline

RELEASES = sorted(Path(__file__).with_name("released").glob("*.db.gz"))
# These tables have no model. The tests of the event store run every statement on both databases.
PLAIN_SQL = {"store", "sources", "staged", "chunks", "rollups", "segments", "receipts", "rejections"}


def test_the_migrations_match_the_models(database_url):
    with open_database(database_url).read() as connection:
        context = MigrationContext.configure(connection, opts={"include_name": lambda name, *_: name not in PLAIN_SQL})
        assert context.get_current_revision() == REVISION
        assert compare_metadata(context, SQLModel.metadata) == []


@pytest.mark.parametrize("stored", RELEASES, ids=lambda path: path.name)
def test_a_released_database_opens_whole_and_goes_on(stored, tmp_path):
    file = tmp_path / "released.db"
    file.write_bytes(gzip.decompress(stored.read_bytes()))
    shop = Timeline(CATALOG | {"database": str(file)}, watch_from=150)
    expected = json.loads(stored.with_name(stored.name.replace(".db.gz", ".json")).read_text())
    found = json.loads(json.dumps(contents(shop)))
    for part, rows in expected.items():  # a later release may add fields to a row, but loses none
        assert [{key: row[key] for key in old} for row, old in zip(found[part], rows, strict=True)] == rows

    shop.traffic(150, 160)
    shop.traffic(150, 160, status="500", per_minute=8)
    [tick] = shop.tick(160)
    assert (tick["id"], tick["findings"]) == (f"r{len(expected['runs']) + 1}", [])
    assert [card["status"] for card in shop.cards()] == ["open"]


def test_a_database_from_a_newer_release_is_refused(tmp_path):
    open_database(f"{tmp_path}/new.db").close()
    with closing(sqlite3.connect(tmp_path / "new.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreError, match="newer prefect-triage"):
        open_database(f"{tmp_path}/new.db")


def test_projects_never_share_tables(tmp_path, postgres_url):
    assert open_database(postgres_url, "one").id != open_database(postgres_url, "two").id
    open_database(f"{tmp_path}/shared.db", "one")
    with pytest.raises(StoreError, match="belongs to project 'one'"):
        open_database(f"{tmp_path}/shared.db", "two")


def test_a_worker_never_starts_a_second_database(tmp_path):
    with pytest.raises(StoreError, match="cannot share the database"):
        Database(database_url("elsewhere.db", tmp_path), "shop", expected_id="the-deployed-one")
    assert list(tmp_path.glob("*.db")) == []
