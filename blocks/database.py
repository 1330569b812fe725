"""The block that holds a database's address."""

from prefect.blocks.core import Block
from pydantic import Field, SecretStr


class TriageDatabase(Block):
    """Where a prefect-triage project keeps its data. In a catalog: `database: {block: triage-database/NAME}`."""

    _block_type_name = "Triage Database"
    _block_type_slug = "triage-database"

    url: SecretStr = Field(title="URL", description="Such as postgresql://user:password@host/name.")
