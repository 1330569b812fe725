"""The block that carries a catalog to workers, so that they need only the package."""

import hashlib
import re
from pathlib import Path
from typing import TYPE_CHECKING

from prefect.blocks.core import Block
from pydantic import Field

if TYPE_CHECKING:
    from ..core.rules.project import Project

BLOCK_TYPE = "triage-catalog"


class TriageCatalog(Block):
    """A prefect-triage catalog as it was last deployed. Each deploy writes it anew, so edit the file, not this block.

    Example:
        ```python
        from prefect_triage.blocks.catalog import TriageCatalog

        print(TriageCatalog.load("BLOCK_NAME").content)
        ```
    """

    _block_type_name = "Triage Catalog"
    _block_type_slug = BLOCK_TYPE

    content: str = Field(
        description="The catalog, without its comments. It holds references to secrets, never secrets."
    )
    host: str = Field(description="The machine that it was deployed from.")
    path: str = Field(description="Its file on that machine. Relative paths in the catalog start from that folder.")
    store_id: str = Field(title="Store ID", description="Identifies the project's database. Runs refuse any other.")
    sqlite_file: str | None = Field(
        default=None, title="SQLite file", description="The database, where the catalog names none."
    )


def block_name(project: str) -> str:
    """Block names allow fewer characters than project names; a digest keeps `a.b` and `a_b` apart."""
    slug = re.sub(r"[^a-z0-9]", "-", project.lower())
    return slug if slug == project else f"{slug}-{hashlib.sha256(project.encode()).hexdigest()[:8]}"


def find_published(project: str) -> TriageCatalog | None:
    from .references import find_document

    document = find_document(f"{BLOCK_TYPE}/{block_name(project)}")
    return TriageCatalog(**document.data) if document else None


def open_published(project: str) -> "Project":
    """The published catalog, and the very database that it was deployed with."""
    # Every Prefect server and worker imports this module, so the store loads only when it is needed.
    from ..catalog.errors import UsageError
    from ..catalog.load import parse_catalog
    from ..catalog.references import resolver
    from ..core.rules.project import open_project
    from ..core.sources.registry import CONFIGS
    from ..core.store.database import database_url
    from .references import read_block

    if not (published := find_published(project)):
        raise UsageError(f"project {project!r} is not on this Prefect server; run `prefect-triage deploy`")
    catalog = parse_catalog(published.content, Path(published.path), CONFIGS, checked=True)
    url = database_url(published.sqlite_file, catalog.folder) if published.sqlite_file else None
    return open_project(catalog, resolver(read_block), url=url, expected_id=published.store_id)
