"""OTLP's protobuf encoding, to and from its JSON one."""

import io
from base64 import b64decode
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any

import orjson
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.message import DecodeError

from ....catalog.errors import InputError, LimitError
from ..connector import Record
from ..limits import MB, PROTOBUF_AS_JSON_BYTES
from .otlp_size import check_size

_NAMES = {
    "logs": ("logs", "Logs", "log_records", "logRecords"),
    "metrics": ("metrics", "Metrics", "metrics", "metrics"),
    "traces": ("trace", "Spans", "spans", "spans"),
}
_BYTES_A_LINE = MB // 8


def _message(signal: str, suffix: str) -> Any:
    package = _NAMES[signal][0]
    module = import_module(f"opentelemetry.proto.collector.{package}.v1.{package}_service_pb2")
    return getattr(module, f"Export{package.title()}Service{suffix}")()


def json_lines(signal: str, body: bytes) -> bytes:
    """An export request as several small ones, so that it is never all in memory as dicts."""
    request, (_, plural, attribute, key) = _message(signal, "Request"), _NAMES[signal]
    try:
        check_size(body, request.DESCRIPTOR)
        request.ParseFromString(body)
    except DecodeError:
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
    """A `google.rpc.Status`, of which only the message is set: field 2, a string."""
    text = message.encode()[:127].decode(errors="ignore").encode()
    return b"\x12" + bytes([len(text)]) + text
