"""Counting what a protobuf export holds before it is parsed, since two bytes of it can take a hundred in memory."""

from functools import cache
from typing import Any

from google.protobuf.message import DecodeError

from ....catalog.errors import LimitError
from ..limits import JSON_CONTAINERS, JSON_VALUES, PROTOBUF_ITEMS

_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_DEEPEST = 100
"""As protobuf's own parser."""
_ITEMS = ("Span", "LogRecord", "Metric", "DataPoint")
_HOLDERS = ("Request", "Spans", "Logs", "Metrics", "Metric", "Gauge", "Sum", "Histogram", "Summary")


def check_size(body: bytes, descriptor: Any) -> None:
    """Raises LimitError, or DecodeError. A usual export is too short to be over a limit, and is not looked at."""
    if len(body) > 2 * PROTOBUF_ITEMS:
        try:
            _Count(body).message(descriptor, 0, len(body), 0)
        except (IndexError, KeyError):
            raise DecodeError from None


@cache
def _layout(descriptor: Any) -> tuple[dict[int, Any], set[int], bool, bool]:
    """Its fields that are messages and that are lists of numbers; whether it is an item, and whether it holds them."""
    nested = {field.number: field.message_type for field in descriptor.fields if field.message_type}
    packed = {field.number for field in descriptor.fields if field.is_packed}
    return nested, packed, descriptor.name.endswith(_ITEMS), descriptor.name.endswith(_HOLDERS)


def _too_many(limit: int, what: str) -> LimitError:
    return LimitError(f"the export has more than the limit of {limit:,} {what}; send it in parts")


class _Count:
    def __init__(self, body: bytes) -> None:
        self._body = body
        self._items = self._objects = self._values = 0

    def message(self, descriptor: Any, at: int, end: int, depth: int) -> None:
        nested, packed, is_item, holds_items = _layout(descriptor)
        self._items += is_item
        self._objects = first = self._objects + 1
        if self._items > PROTOBUF_ITEMS:
            raise _too_many(PROTOBUF_ITEMS, "spans, logs, metrics and data points")
        if self._objects > JSON_CONTAINERS:
            raise _too_many(JSON_CONTAINERS, "objects")
        if depth > _DEEPEST:
            raise DecodeError
        while at < end:
            tag, at = self._varint(at)
            field, kind = tag >> 3, tag & 7
            if kind == _SIZED:
                size, at = self._varint(at)
                if field in nested:
                    self.message(nested[field], at, at + size, depth + 1)
                    if self._objects - first > PROTOBUF_ITEMS and not holds_items:
                        raise _too_many(PROTOBUF_ITEMS, f"objects in one {descriptor.name}")
                self._values += size if field in packed else 1
                at += size
            else:
                at = self._varint(at)[1] if kind == _VARINT else at + _FIXED_BYTES[kind]
                self._values += 1
            if self._values > JSON_VALUES:
                raise _too_many(JSON_VALUES, "values")
        if at != end:
            raise DecodeError

    def _varint(self, at: int) -> tuple[int, int]:
        if (byte := self._body[at]) < 0x80:
            return byte, at + 1
        value = 0
        for index, byte in enumerate(self._body[at : at + 10]):
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return value, at + index + 1
        raise DecodeError
