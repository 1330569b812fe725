"""Converts between OTLP's protobuf encoding and its JSON encoding."""

import io
from base64 import b64decode
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from typing import Any

import orjson
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.message import DecodeError

from ....catalog.errors import InputError, LimitError
from ..connector import Record
from ..limits import JSON_CONTAINERS, JSON_VALUES, MB, PROTOBUF_AS_JSON_BYTES, PROTOBUF_ITEMS

_NAMES = {
    "logs": ("logs", "Logs", "log_records", "logRecords"),
    "metrics": ("metrics", "Metrics", "metrics", "metrics"),
    "traces": ("trace", "Spans", "spans", "spans"),
}
_BYTES_A_LINE = MB // 8
_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_DEEPEST = 100
"""Protobuf's own parser stops at this depth too."""
_ITEMS = ("Span", "LogRecord", "Metric", "DataPoint")
_HOLDERS = ("Request", "Spans", "Logs", "Metrics", "Metric", "Gauge", "Sum", "Histogram", "Summary")


def _message(signal: str, suffix: str) -> Any:
    package = _NAMES[signal][0]
    module = import_module(f"opentelemetry.proto.collector.{package}.v1.{package}_service_pb2")
    return getattr(module, f"Export{package.title()}Service{suffix}")()


def json_lines(signal: str, body: bytes) -> bytes:
    """Converts an export to several small ones, each a line of JSON, so that it is never all in memory as dicts."""
    request, (_, plural, attribute, key) = _message(signal, "Request"), _NAMES[signal]
    try:
        if len(body) > 2 * PROTOBUF_ITEMS:  # A shorter body cannot be over any limit.
            _Count(body).message(request.DESCRIPTOR, 0, len(body), 0)
        request.ParseFromString(body)
    except (DecodeError, IndexError, KeyError):
        raise InputError(f"the body is not an OTLP export of {signal} in protobuf") from None
    lines = io.BytesIO()
    for group in getattr(request, f"resource_{plural.lower()}"):
        resource = MessageToDict(group.resource)
        scopes = getattr(group, f"scope_{plural.lower()}")
        for items in _parts(item for scope in scopes for item in getattr(scope, attribute)):
            line = {f"resource{plural}": [{"resource": resource, f"scope{plural}": [{key: items}]}]}
            lines.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
            if lines.tell() > PROTOBUF_AS_JSON_BYTES:
                raise LimitError(f"as JSON, the export is over {PROTOBUF_AS_JSON_BYTES // MB} MB; send it in parts")
    return lines.getvalue()


def _parts(messages: Iterable[Any]) -> Iterator[list[Record]]:
    items, size = list[Record](), 0
    for message in messages:
        items.append(_item(message))
        if (size := size + message.ByteSize() + 2) > _BYTES_A_LINE:
            yield items
            items, size = [], 0
    if items:
        yield items


def _item(message: Any) -> Record:
    item = MessageToDict(message, use_integers_for_enums=True)
    # OTLP's JSON departs from protobuf's own mapping here: ids are hexadecimal.
    return item | {key: b64decode(item[key]).hex() for key in ("traceId", "spanId", "parentSpanId") if key in item}


def encode_reply(signal: str, reply: Record) -> bytes:
    return ParseDict(reply, _message(signal, "Response")).SerializeToString()


def encode_error(message: str) -> bytes:
    """Encodes a `google.rpc.Status` with only its message, which is the string in field 2."""
    text = message.encode()[:127].decode(errors="ignore").encode()
    return b"\x12" + bytes([len(text)]) + text


@cache
def _layout(descriptor: Any) -> tuple[dict[int, Any], set[int], bool, bool]:
    """Gives a message type's nested and packed fields, whether it is an item like a span, and if it holds any."""
    nested = {field.number: field.message_type for field in descriptor.fields if field.message_type}
    packed = {field.number for field in descriptor.fields if field.is_packed}
    return nested, packed, descriptor.name.endswith(_ITEMS), descriptor.name.endswith(_HOLDERS)


def _too_many(limit: int, what: str) -> LimitError:
    return LimitError(f"the export has more than the limit of {limit:,} {what}; send it in parts")


class _Count:
    """Holds an export to the limits before it is parsed, because two bytes of it can take a hundred in memory."""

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
