"""Writes an event's text from the catalog's template, or else the connector's own text, or else the record as JSON."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from ..connector import FILE, ID, LABELS, TEXT, TIME, Record
from .fields import column, texts_of
from .labels import hidden_if_secret

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}:!]+)(?:![rs])?(?::([^{}]*))?\}")
_DECIMALS = re.compile(r",?\.\d[fg%]")
ABSENT = "-"


def template_fields(template: str) -> list[str]:
    return [match[1].strip() for match in _PLACEHOLDER.finditer(template) if match[1]]


def as_json(record: Record, without: str | None = None) -> str:
    shown = {key: value for key, value in record.items() if key not in (without, TIME, ID, LABELS, FILE)}
    return orjson.dumps(shown, default=str).decode()


def plain_texts(records: Sequence[Record], time_field: str | None) -> list[str]:
    """Gives texts without a template. They omit the time, which this may also remove from the records."""
    texts = texts_of(column(records, TEXT))
    if any(texts) or ID in records[0] or FILE in records[0]:
        return [text or as_json(record, time_field) for text, record in zip(texts, records, strict=True)]
    for record in records:
        record.pop(time_field or TIME, None)
    return [orjson.dumps(record, str).decode() for record in records]


def filled(template: str, records: Sequence[Record], labels: Mapping[str, Sequence[Any]]) -> list[str | None]:
    """Fills the template for each record, by dotted path or else by label. Gives None where no field is found."""
    columns: list[list[str | None]] = []
    layout, position = "", 0
    for match in _PLACEHOLDER.finditer(template):
        layout += template[position : match.start()].replace("%", "%%") + ("%s" if match[1] else match[0][0])
        position = match.end()
        if match[1]:
            columns.append(_values(match[1].strip(), match[2] or "", records, labels))
    layout += template[position:].replace("%", "%%")
    if not columns:
        return [layout % ()] * len(records)
    if layout == "%s":
        return columns[0]
    return [layout % row if None not in row else _with_gaps(layout, row) for row in zip(*columns, strict=True)]


def _values(path: str, spec: str, records: Sequence[Record], labels: Mapping[str, Sequence[Any]]) -> list[str | None]:
    values = column(records, path)
    if path in labels and not {dict, type(None)}.isdisjoint(map(type, values)):
        pairs = zip(values, labels[path], strict=True)
        values = [label if value is None or (label and type(value) is dict) else value for value, label in pairs]
    if _DECIMALS.fullmatch(spec):
        values = [format(value, spec) if isinstance(value, int | float) else value for value in values]
    return hidden_if_secret(path, texts_of(values))


def _with_gaps(layout: str, row: tuple[str | None, ...]) -> str | None:
    return layout % tuple(ABSENT if value is None else value for value in row) if any(row) else None
