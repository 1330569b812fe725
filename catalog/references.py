"""Connection fields: a literal, `${ENV_NAME}` or `{block: secret/name}`, resolved where the run happens."""

import os
import re
from collections.abc import Callable
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from .errors import UsageError

ENV_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


class BlockReference(BaseModel):
    """A saved Prefect block, as `type/name`."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    block: str = Field(pattern=r"^[a-z0-9-]+/[a-z0-9-]+$")


class Confidential:
    """Marks a field whose literal value `deploy` refuses to publish."""


Reference = str | BlockReference
Secret = Annotated[Reference | None, Confidential]
Resolver = Callable[[Reference], str]


def expand_environment(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise UsageError(f"the catalog refers to ${{{match[1]}}}, which is not set where this runs")
        return os.environ[match[1]]

    return ENV_REFERENCE.sub(value, text)


def resolver(read_block: Callable[[str], str]) -> Resolver:
    """`read_block` turns `type/name` into that block's text; only it needs a Prefect server."""
    return lambda field: read_block(field.block) if isinstance(field, BlockReference) else expand_environment(field)
