"""Reads one field from many records at once, as text or as a number."""

import hashlib
import math
import re
from collections.abc import Sequence
from typing import Any, cast

import orjson

from ....catalog.fields import as_text
from ..connector import Record

_NO_NUMBER = frozenset(("", "-", "--", "\u2013", "\u2014", "null", "none", "nil", "na", "n/a", "#n/a", "nan"))
_GROUPED = re.compile(r"[-+]?\d{1,3}(?:,\d{3})+\.\d+|[-+]?\d{1,3}(?:,\d{3}){2,}")
_DECIMAL_COMMA = re.compile(r"[-+]?(?:\d{1,3}(?:\.\d{3})+,\d+|\d+,(?:\d{1,2}|\d{4,})|(?:0|\d{4,}),\d+)")
_SPACING = re.compile(r"(?<=\d)[ '\u2019\u00a0\u202f](?=\d{3}(?!\d))")


def lookup(value: Any, path: str) -> Any:
    """Follows a dotted path. A key may itself hold dots, as `service.name` does, and a number indexes a list."""
    if isinstance(value, list):
        head, _, rest = path.partition(".")
        items = cast(list[Any], value)
        item = items[int(head)] if head.isdecimal() and int(head) < len(items) else None
        return lookup(item, rest) if rest else item
    if not isinstance(value, dict):
        return None
    record = cast(Record, value)
    if path in record:
        return record[path]
    dot = -1
    while (dot := path.find(".", dot + 1)) > 0:
        if path[:dot] in record and (found := lookup(record[path[:dot]], path[dot + 1 :])) is not None:
            return found
    return None


def column(records: Sequence[Record], path: str) -> list[Any]:
    if "." in path:
        return [lookup(record, path) for record in records]
    return [record.get(path) for record in records]


def text_of(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict | list):
        return orjson.dumps(value, default=str).decode()
    return as_text(value)


def digest(*parts: object) -> str:
    """Gives a short id for any JSON values, whatever the order of their keys."""
    return hashlib.blake2b(orjson.dumps(parts, str, orjson.OPT_SORT_KEYS), digest_size=12).hexdigest()


def first_of(record: Record, *keys: str) -> Any:
    return next((value for key in keys if (value := record.get(key))), None)


def texts_of(values: list[Any]) -> list[str | None]:
    kinds = set(map(type, values))
    if kinds <= {str, type(None)}:
        return values
    return list(map(str, values)) if kinds == {int} else list(map(text_of, values))


def number_of(value: object) -> float | None:
    """Reads a number, or None for the likes of `n/a`. Raises ValueError rather than guess what `1,234` means."""
    if isinstance(value, int | float):
        return float(value) if math.isfinite(value) else None
    spelled = (text_of(value) or "").strip()
    if spelled.lower() in _NO_NUMBER:
        return None
    plain = _SPACING.sub("", spelled[:80].removesuffix("%").strip().replace("\u2212", "-"))
    if _GROUPED.fullmatch(plain):
        plain = plain.replace(",", "")
    elif _DECIMAL_COMMA.fullmatch(plain):
        plain = plain.replace(".", "").replace(",", ".")
    try:
        return number_of(float(plain if len(spelled) <= 80 else ""))
    except ValueError:
        raise ValueError("is not a plain number such as 1234.5") from None
