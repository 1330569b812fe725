"""Reading the saved blocks that a catalog refers to."""

import json
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

import httpx
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import BlockDocument
from prefect.exceptions import ObjectNotFound

from ..catalog.errors import TriageError, UsageError

TEXT_FIELDS = ("value", "url", "token", "api_key")


class MissingBlock(UsageError):
    pass


@contextmanager
def api_errors() -> Generator[None]:
    """Says in one line why the Prefect API refused or did not answer."""
    try:
        yield
    except httpx.HTTPStatusError as error:
        raise TriageError(f"the Prefect server answered {error.response.status_code}: {error.response.text}") from None
    except httpx.TransportError as error:
        raise TriageError(f"the Prefect server does not answer: {error or type(error).__name__}") from None


def find_document(reference: str) -> BlockDocument | None:
    """The block saved as `type/name`, secrets included. Its class need not be installed."""
    kind, _, name = reference.partition("/")
    with api_errors(), get_client(sync_client=True) as client:
        try:
            return client.read_block_document_by_name(name, kind)
        except ObjectNotFound:
            return None


def read_document(reference: str) -> BlockDocument:
    if document := find_document(reference):
        return document
    raise MissingBlock(f"the catalog refers to the block {reference}, which is not saved on this Prefect server")


def read_block(reference: str) -> str:
    """The text of a Secret, a database, a webhook, or any other block with one of `TEXT_FIELDS`."""
    data: dict[str, Any] = read_document(reference).data
    for field in TEXT_FIELDS:
        if (value := data.get(field)) is not None:
            return value if isinstance(value, str) else json.dumps(value)
    raise UsageError(f"the block {reference} holds no text; it needs one of the fields {', '.join(TEXT_FIELDS)}")
