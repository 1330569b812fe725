import pytest

from prefect_triage.core.store.events import chunks, columns, upkeep, writer
from prefect_triage.core.store.events.store import EventStore
from prefect_triage.core.store.query import snapshot
from prefect_triage.core.store.rollups import definitions, segments
from support.stores import catalog_with, open_database


@pytest.fixture
def db(database_url):
    database = open_database(database_url)
    yield database
    database.close()


@pytest.fixture
def store(db):
    return EventStore(db, catalog_with())


@pytest.fixture
def tiny(monkeypatch):
    """Shrinks every size, so that a few dozen events are sealed, cut, paged and merged as millions would be."""
    monkeypatch.setattr(writer, "SEAL_WEIGHT", 120)
    monkeypatch.setattr(upkeep, "TIDY_WEIGHT", 1)
    monkeypatch.setattr(chunks, "CHUNK_WEIGHT", 8)
    monkeypatch.setattr(chunks, "PAGE", 3)
    monkeypatch.setattr(segments, "SEGMENT_WEIGHT", 4)
    monkeypatch.setattr(definitions, "BUILD_STEP", 25)
    monkeypatch.setattr(snapshot, "WORTH_SUMMING", 16)
    monkeypatch.setattr(columns, "JOINED_AT_ONCE", 3)
