"""Proposes a source's config from sample records: its time, entity, labels, measurements and text."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, cast

from ....catalog.errors import InputError
from ...text.failure_words import words_of
from ...text.masking import is_secret_name, mask
from ..connector import TEXT, TIME, Record
from ..parse.fields import number_of, text_of
from ..parse.times import TIME_NAMES, TimeReader
from ..parse.zones import ZONE_NAME
from .sampling import Sample, has_containers

_ENTITY_WORDS = ("service", "app", "application", "workload", "deployment", "component", "job", "pipeline", "unit")
_PLACE_WORDS = ("host", "hostname", "node", "instance", "server", "device", "sensor", "queue", "container", "name")
_STATE_WORDS = frozenset(("status", "state", "level", "severity", "result", "outcome", "code", "reason", "phase"))
_ID_WORDS = frozenset(
    ("id", "uuid", "pid", "port", "seq", "sequence", "index", "line", "lineno", "version", "sha", "ip")
)
_TEXT_NAMES = ("message", "msg", "text", "log", "body", "summary", "description")
_MOST_VALUES, _MOST_LABELS, _MOST_MEASUREMENTS, _MOST_FIELDS = 50, 6, 12, 200
_CLOCKS = (" %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p", "")
_LAYOUTS = [
    f"{date.replace('/', mark)}{year}{clock}"
    for date in ("%d/%m/", "%m/%d/")
    for mark in "/-"
    for year in ("%Y", "%y")
    for clock in _CLOCKS
]
Fields = dict[str, list[Any]]


def propose(sample: Sample, now: float) -> Record:
    """Gives the `config` of a source that reads files like the sample."""
    config: Record = {} if sample.format == "json" else {"format": sample.format}
    if sample.format == "text" and has_containers(sample.records):
        config["labels"] = [{"name": "container", "primary": True}]
    if sample.format not in ("json", "csv", "logfmt"):
        return config  # The format brings its own time and labels.
    fields: Fields = defaultdict(list)
    for record in sample.records:
        for path, value in _leaves(record, ""):
            if path in fields or len(fields) < _MOST_FIELDS:
                fields[path].append(value)

    times = {path: values for path, values in fields.items() if _is_time(path, values, now)}
    if complete := [path for path, values in times.items() if len(values) >= 0.9 * len(sample.records)]:
        path = min(complete, key=lambda path: (*TIME_NAMES, path.lower()).index(path.lower()))
        config |= {"event_time_field": path, **_time_format(path, times[path], now)}
    # A field's name goes into the catalog, so one that holds a secret or would read as a template stays out.
    unusable = {path for path in fields if is_secret_name(path) or mask(path) != path or re.search("[{}:!]", path)}
    fields = {path: values for path, values in fields.items() if path not in unusable and path not in times}

    text = next((path for name in _TEXT_NAMES for path in fields if path.lower() == name), None)
    prose = [path for path, values in fields.items() if path != text and _is_prose(values)]
    fields = {path: values for path, values in fields.items() if path not in (text, *prose)}
    entity = _entity(fields, len(sample.records))
    numbers = [path for path, values in fields.items() if path != entity and _is_measurement(path, values)]
    labels = [path for path, values in fields.items() if path not in (entity, *numbers) and _is_label(path, values)]
    labels.sort(key=lambda path: _STATE_WORDS.isdisjoint(words_of(path)))

    chosen: list[tuple[str, Record]] = [(entity, {"primary": True})] if entity else []
    chosen += [(path, {}) for path in labels[:_MOST_LABELS]]
    chosen += [(path, {"type": "number"}) for path in numbers[:_MOST_MEASUREMENTS]]
    if text and not prose and sample.format != "logfmt":  # Otherwise the text is the whole record.
        config["text_template"] = f"{{{text}}}"
    return config | {"labels": list(_declared(chosen))}


def _leaves(record: Record, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < 3:
            yield from _leaves(cast(Record, value), f"{prefix}{key}.")
        elif value not in (None, "") and not isinstance(value, dict | list) and key not in (TEXT, TIME):
            yield prefix + key, value


def _share(values: list[Any], read: Callable[[Any], object]) -> float:
    """Gives the share of the values that `read` accepts without a ValueError."""
    taken = 0
    for value in values:
        with suppress(ValueError):
            read(value)
            taken += 1
    return taken / len(values)


def _is_time(path: str, values: list[Any], now: float) -> bool:
    """Says whether a field holds times. A number counts only if its name says so, since a byte count looks alike."""
    words = set(words_of(path))
    if _share(values[:200], number_of) > 0.5 and not words & {"ts", "t", "time", "timestamp", "at", "date", "epoch"}:
        return False
    is_slashed = all(re.match(r"\d\d?[-/]\d\d?[-/]\d{2,4}\b", str(value)) for value in values[:20])
    has_zone = all(re.search(rf":\d\d(?:[.,]\d+)? ?{ZONE_NAME}$", str(value)) for value in values[:20])
    return is_slashed or has_zone or _share(values[:200], TimeReader("UTC", None, now + 86400).read) >= 0.7


def _time_format(path: str, values: list[Any], now: float) -> Record:
    if _share(values[:200], TimeReader("UTC", None, now + 86400).read) >= 0.7:
        return {}
    if not re.match(r"\d\d?[-/]\d\d?[-/]", str(values[0])):
        return {}  # Its zone's name is ambiguous, and loading it asks for `timezone`.
    likely = [layout for layout in _LAYOUTS if _share(values[:1], TimeReader("UTC", layout, 1e10).read)]
    fitting = [layout for layout in likely if _share(values, TimeReader("UTC", layout, 1e10).read) == 1]
    if len(fitting) != 1:
        raise InputError(
            f"{path} has times like {str(values[0])[:40]!r}, and nothing in the sample says whether the day or the "
            "month comes first; use a sample that goes past the 12th, or `init --source webhook` and set `time_format`"
        )
    return {"time_format": fitting[0]}


def _distinct(values: list[Any]) -> int:
    return len(set(map(text_of, values)))


def _is_prose(values: list[Any]) -> bool:
    return sum(isinstance(value, str) and value.count(" ") >= 3 for value in values) * 2 > len(values)


def _is_measurement(path: str, values: list[Any]) -> bool:
    named_otherwise = (_STATE_WORDS | _ID_WORDS).intersection(words_of(path)[-1:])
    return not named_otherwise and not isinstance(values[0], bool) and _share(values[:500], number_of) >= 0.95


def _is_label(path: str, values: list[Any]) -> bool:
    last = words_of(path)[-1:]
    repeats = _distinct(values) * 2 <= len(values) or _STATE_WORDS.intersection(last) or len(values) < 4
    return bool(repeats) and _distinct(values) <= _MOST_VALUES and not _ID_WORDS.intersection(last)


def _entity(fields: Fields, records: int) -> str | None:
    """Picks the entity from the fields that most records have: one named like a service or host, or the most varied."""
    common = [path for path, values in fields.items() if len(values) >= 0.8 * records]
    common = [path for path in common if _STATE_WORDS.isdisjoint(words_of(path))]
    for word in (*_ENTITY_WORDS, *_PLACE_WORDS):
        for path in common:
            words = words_of(path)
            is_unique = _distinct(fields[path]) == records > 20
            if word in (words[-1:] + words[-2:-1] * (words[-1:] in (["name"], ["id"]))) and not is_unique:
                return path
    labels = [path for path in common if _is_label(path, fields[path]) and not _is_measurement(path, fields[path])]
    return max(labels, key=lambda path: _distinct(fields[path]), default=None)


def _declared(chosen: list[tuple[str, Record]]) -> Iterator[Record]:
    taken = {"source", "text"}
    for path, extra in chosen:
        name = "_".join(words_of(path.replace("%", " pct")))[:60] or "field"
        name = path if re.fullmatch(r"[a-z][a-z0-9_]{0,59}", path) else name
        while name in taken:
            name += "_"
        taken.add(name)
        yield {"name": name, **({} if name == path else {"field": path}), **extra}
