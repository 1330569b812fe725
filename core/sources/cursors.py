"""A connector's cursor, as the store keeps it."""

from typing import Any

import orjson

from ...catalog.sources import Source


def encode_cursor(source: Source, cursor: Any) -> str:
    return orjson.dumps({source.connector: cursor}).decode()


def decode_cursor(source: Source, stored: str | None) -> Any:
    """None at first, and after the catalog has given the source another connector."""
    return orjson.loads(stored).get(source.connector) if stored else None
