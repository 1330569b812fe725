"""JSON: an object a line, an array, or documents that span lines."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, cast

import orjson

from ....catalog.errors import InputError, LimitError
from ..connector import Entry
from ..limits import BODY_BYTES, BODY_LINES, JSON_CONTAINERS, JSON_DEPTH, JSON_VALUES, LINE_BYTES, MB
from ..lines import Line, refused, too_long

_BETWEEN_VALUES = re.compile(r"[\s,]*")
_TOO_MANY = f"over the limit of {JSON_VALUES:,} values or {JSON_CONTAINERS:,} objects; send one event a line"
_TOO_DEEP = f"nested deeper than the limit of {JSON_DEPTH} levels"


def parse_json(data: bytes) -> Any:
    """Raises ValueError."""
    containers = data.count(b"{") + data.count(b"[") if len(data) > 2 * JSON_DEPTH else 0
    if containers > JSON_CONTAINERS or (len(data) > JSON_VALUES and data.count(b",") > JSON_VALUES):
        raise ValueError(_TOO_MANY)
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        value = _as_python_writes_it(data, error)
    if containers > JSON_DEPTH:
        try:
            orjson.dumps(value)
        except orjson.JSONEncodeError:
            raise ValueError(_TOO_DEEP) from None
    return value


def _as_python_writes_it(data: bytes, error: orjson.JSONDecodeError) -> Any:
    """Python's `json.dumps` also writes NaN, Infinity and half a surrogate pair."""
    try:
        value = json.loads(data.decode(), parse_constant=lambda _: None)
        return orjson.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except UnicodeDecodeError:
        raise ValueError("not UTF-8 text") from None
    except (ValueError, RecursionError):
        raise ValueError(
            _TOO_DEEP if "depth" in error.msg else f"not JSON: {error.msg} at column {error.colno}"
        ) from None


def read_json(lines: Iterator[Line], *, from_start: bool = True) -> Iterator[Entry]:
    """Where the input is one line that holds an array, an item's position stands for its line."""
    head = list(islice(lines, 2))
    alone = from_start and len(head) == 1
    if from_start and _spans_lines(head):
        lines = _documents(chain(head, lines))
    elif alone and head[0][1].startswith(b"[") and len(head[0][1]) > 4 * MB:  # whole, it would take 12 times its size
        lines = enumerate((item for _, item in _documents(iter(head))), 1)
    else:
        lines = chain(head, lines)
    for number, line in lines:
        if len(line) > LINE_BYTES:
            yield too_long(number, line)
            continue
        try:
            value = parse_json(line)
        except ValueError as error:
            yield refused(number, str(error), line)
            continue
        if type(value) is dict:
            yield number, value
            continue
        items = cast(list[Any], value) if isinstance(value, list) else [value]
        for position, item in enumerate(items, 1):
            place = position if alone else number
            yield (place, item) if type(item) is dict else refused(place, "not a JSON object", orjson.dumps(item))


def _spans_lines(head: list[Line]) -> bool:
    """False for an object a line, even when the first line is the broken one."""
    if len(head) < 2:
        return False
    first, second = head[0][1].strip(), head[1][1].rstrip()
    starts_its_own = second.startswith(b"{") and second.endswith(b"}") and not first.startswith(b"[")
    return (
        (first == b"[" or first.startswith((b"{", b"[{"))) and first.endswith((b",", b"{", b"[")) and not starts_its_own
    )


def _joined(lines: Iterator[Line]) -> tuple[str, list[int]]:
    """The text without its indentation, and the number that each of its lines had."""
    numbers: list[int] = []
    data = bytearray()
    for number, line in lines:
        numbers.append(number)
        data += line.strip()
        data += b"\n"
        if len(data) > BODY_BYTES + 1 or len(numbers) > BODY_LINES:
            raise LimitError(
                f"one JSON document is limited to {BODY_BYTES // MB} MB and {BODY_LINES:,} lines; "
                "write one object a line, as `jq -c` does"
            )
    if data.count(b"{") + data.count(b"[") > JSON_CONTAINERS or data.count(b",") > JSON_VALUES:
        raise LimitError(_TOO_MANY)
    return data.decode(errors="surrogateescape"), numbers


def _documents(lines: Iterator[Line]) -> Iterator[Line]:
    """Each object of the documents, and of their outer arrays, as if it stood on the line where it starts."""
    (text, numbers), decoder = _joined(lines), json.JSONDecoder()
    found: list[tuple[int, int, int]] = []
    position = row = open_arrays = 0
    while (start := _next_value(text, position)) < len(text):
        row += text.count("\n", position, start)
        position = start + 1
        if text[start] == ("]" if open_arrays else "["):
            open_arrays = not open_arrays
            continue
        try:
            position = decoder.raw_decode(text, start)[1]
        except json.JSONDecodeError as error:
            raise InputError(f"line {numbers[min(error.lineno, len(numbers)) - 1]}: not JSON: {error.msg}") from None
        except (RecursionError, ValueError):
            raise LimitError(f"line {numbers[row]}: {_TOO_DEEP}, or a number too long to read") from None
        if len(found) == BODY_LINES:
            raise LimitError(_TOO_MANY)
        found.append((numbers[row], start, position))
        row += text.count("\n", start, position)
    if open_arrays:
        raise InputError(f"line {numbers[-1]}: not JSON: the array is never closed")
    return ((number, text[start:end].encode(errors="surrogateescape")) for number, start, end in found)


def _next_value(text: str, position: int) -> int:
    return cast(re.Match[str], _BETWEEN_VALUES.match(text, position)).end()
