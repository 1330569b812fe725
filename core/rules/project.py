"""A catalog together with its open store."""

from dataclasses import dataclass

from sqlalchemy import URL

from ...catalog.references import Resolver
from ...catalog.schema import Catalog
from ..settings import Settings, read_settings
from ..store.database import Database, database_url
from ..store.events.store import EventStore


@dataclass(frozen=True)
class Project:
    catalog: Catalog
    db: Database
    events: EventStore
    resolve: Resolver
    settings: Settings


def open_project(
    catalog: Catalog, resolve: Resolver, *, url: URL | None = None, expected_id: str | None = None
) -> Project:
    """`url` overrides the catalog's database. With `expected_id` the database must exist and have that id."""
    settings = read_settings()
    if url is None and catalog.database:
        url = database_url(resolve(catalog.database), catalog.folder)
    url = url or database_url(f"{catalog.name}.db", settings.state_folder())
    db = Database(url, catalog.name, expected_id=expected_id)
    return Project(catalog, db, EventStore(db, catalog), resolve, settings)
