"""Logs that wrap each line in JSON: Docker's json-file driver, and `journalctl -o json`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

from ...model.event import Rejection
from ..connector import ID, TEXT, TIME, Entry, Record
from ..limits import LINE_BYTES
from ..parse.event_text import as_json
from ..parse.fields import text_of
from .json_lines import parse_json
from .logs import tidied
from .stack_traces import OpenEvent, joined, level_of

_DOCKER_SPLITS_AT = 16 * 1024
_LEVELS = ("emerg", "alert", "crit", "error", "warning", "notice", "info", "debug")
_PRIORITIES = {str(priority): level for priority, level in enumerate(_LEVELS)}


def read_docker(entries: Iterator[Entry]) -> Iterator[Entry]:
    return joined(_docker_lines(entries), OpenEvent.is_continued_by, lambda record: str(record.get("stream")))


def _docker_lines(entries: Iterator[Entry]) -> Iterator[Entry]:
    """Rejoins the long lines that Docker splits into entries, of which only the last ends in a newline."""
    pieces: dict[str, tuple[int, Record]] = {}
    for entry in entries:
        if isinstance(entry, Rejection):
            yield entry
            continue
        number, record = entry
        if not isinstance(piece := record.get("log"), str):
            yield Rejection(number, "not a Docker log entry: it has no `log`", as_json(record))
            continue
        if (stream := str(record.get("stream"))) in pieces:
            number, record = pieces.pop(stream)
            record["log"] += piece
        if not piece.endswith("\n") and len(piece) >= _DOCKER_SPLITS_AT // 4 and len(record["log"]) < LINE_BYTES:
            pieces[stream] = number, record
        elif record["log"].strip():
            yield number, _docker_record(record)
    yield from ((number, _docker_record(record)) for number, record in pieces.values())


def _docker_record(entry: Record) -> Record:
    line = tidied(entry["log"])
    return {**line_fields(line), **entry, TIME: entry.get("time"), TEXT: line}


def line_fields(line: str) -> Record:
    """Gives a line's message and level, and its own fields if the line is itself JSON."""
    if line.startswith('{"'):
        with suppress(ValueError):
            return {"message": line, "level": None, **parse_json(line.encode())}
    return {"message": line, "level": level_of(line)}


def read_journald(entries: Iterator[Entry]) -> Iterator[Entry]:
    records = (entry if isinstance(entry, Rejection) else (entry[0], _journal_record(entry[1])) for entry in entries)
    return joined(records, OpenEvent.is_continued_by, lambda record: str(record.get("_PID")))


def _journal_record(entry: Record) -> Record:
    message = tidied(_journal_text(entry.get("MESSAGE")))
    # systemd reports on a unit from its own scope, and names the unit in UNIT.
    unit = entry.get("UNIT") or entry.get("_SYSTEMD_UNIT") or entry.get("SYSLOG_IDENTIFIER") or entry.get("_COMM")
    level = _PRIORITIES.get(str(entry.get("PRIORITY")))
    return {
        **entry,
        "unit": _journal_text(unit).removesuffix(".service"),
        "host": entry.get("_HOSTNAME"),
        # Whatever a service prints is given priority info, so the line's own word says more.
        "level": (level_of(message) or level) if level in (None, "info") else level,
        "message": message,
        ID: entry.get("__CURSOR"),
        TIME: entry.get("__REALTIME_TIMESTAMP"),
        TEXT: message,
    }


def _journal_text(value: Any) -> str:
    """Reads a journal field. An unprintable one comes as a list of bytes, and one set twice as a list of both."""
    if not isinstance(value, list):
        return text_of(value) or ""
    items = cast(list[Any], value)
    try:
        return bytes(items).decode(errors="replace")
    except (TypeError, ValueError):
        return " ".join(map(_journal_text, items))
