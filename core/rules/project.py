"""A catalog together with its open store."""

from dataclasses import dataclass

from sqlalchemy import URL, ColumnElement, tuple_
from sqlmodel import col

from ...catalog.references import Resolver
from ...catalog.schema import Catalog
from ..settings import Settings, read_settings
from ..store.database import Database, database_url
from ..store.events.store import EventStore
from ..store.tables.runs import TrackedSignal


@dataclass(frozen=True)
class Project:
    catalog: Catalog
    db: Database
    events: EventStore
    resolve: Resolver
    settings: Settings

    def is_watched(self) -> ColumnElement[bool]:
        """The SQL condition that a tracked signal's trigger and agent are both still active in the catalog."""
        pairs = [(each.name, agent.name) for each in self.catalog.triggers for agent in self.catalog.agents_on(each)]
        return tuple_(col(TrackedSignal.trigger), col(TrackedSignal.agent)).in_(pairs)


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
