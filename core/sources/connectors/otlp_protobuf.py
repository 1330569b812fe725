"""OTLP's protobuf encoding, to and from its JSON one."""

from base64 import b64decode
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import orjson
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.message import DecodeError

from ....catalog.errors import InputError, LimitError
from ..connector import Record
from ..limits import PROTOBUF_ITEMS

_NAMES = {
    "logs": ("logs", "Logs", "log_records", "logRecords"),
    "metrics": ("metrics", "Metrics", "metrics", "metrics"),
    "traces": ("trace", "Spans", "spans", "spans"),
}
_ITEMS_A_LINE = 200


def _message(signal: str, suffix: str) -> Any:
    package = _NAMES[signal][0]
    module = import_module(f"opentelemetry.proto.collector.{package}.v1.{package}_service_pb2")
    return getattr(module, f"Export{package.title()}Service{suffix}")()


def json_lines(signal: str, body: bytes) -> Iterator[bytes]:
    """An export request as several small ones, so that it is never all in memory as dicts."""
    request, (_, plural, attribute, key) = _message(signal, "Request"), _NAMES[signal]
    try:
        request.ParseFromString(body)
    except DecodeError:
        raise InputError(f"the body is not an OTLP export of {signal} in protobuf") from None
    count = 0
    for group in getattr(request, f"resource_{plural.lower()}"):
        resource = MessageToDict(group.resource)
        for scope in getattr(group, f"scope_{plural.lower()}"):
            items = getattr(scope, attribute)
            if (count := count + len(items)) > PROTOBUF_ITEMS:
                raise LimitError(f"the export has more than the limit of {PROTOBUF_ITEMS:,} {signal}; send it in parts")
            for start in range(0, len(items), _ITEMS_A_LINE):
                part = {key: list(map(_item, items[start : start + _ITEMS_A_LINE]))}
                yield orjson.dumps({f"resource{plural}": [{"resource": resource, f"scope{plural}": [part]}]})


def _item(message: Any) -> Record:
    item = MessageToDict(message, use_integers_for_enums=True)
    # OTLP's JSON departs from protobuf's own mapping here: ids are hexadecimal.
    return item | {key: b64decode(item[key]).hex() for key in ("traceId", "spanId", "parentSpanId") if key in item}


def encode_reply(signal: str, reply: Record) -> bytes:
    return ParseDict(reply, _message(signal, "Response")).SerializeToString()


def encode_error(message: str) -> bytes:
    """A `google.rpc.Status`, of which only the message is set: field 2, a string."""
    text = message.encode()[:127].decode(errors="ignore").encode()
    return b"\x12" + bytes([len(text)]) + text
