"""Numbered lines to records: first the source's format, then its connector."""

from collections.abc import Iterator
from pathlib import PurePath

from ...model.event import Rejection
from ..connector import TIME, Connector, Entry, Record
from ..files.lines import Line, Tally
from ..formats.free_text import read_text
from ..formats.json_lines import read_json
from ..formats.logs import access, each_line, logfmt
from ..formats.table import read_csv
from ..formats.wrapped import read_docker, read_journald
from ..formatted import Formatted
from .event_text import as_json, template_fields
from .fields import text_of

TIME_NAMES = ("@timestamp", "timestamp", "ts", "time", "created_at")
MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
"""What code raises on JSON that is not of the shape it expects."""


def format_of(config: Connector, file_name: str) -> str:
    """The source's own, or else what the file's name says."""
    suffix = PurePath(file_name.lower().removesuffix(".gz")).suffix
    return config.format or ("csv" if config.any_format and suffix in (".csv", ".tsv") else "json")


def read_entries(
    config: Connector, format: str, lines: Iterator[Line], state: Record, tally: Tally | None = None
) -> Iterator[Entry]:
    """`state` is what a format needs in order to read on from the middle of a file."""
    from_start, state["begun"] = "begun" not in state, True
    if format in ("json", "docker", "journald"):
        entries = read_json(lines, from_start=from_start, tally=tally)
        return entries if format == "json" else (read_docker if format == "docker" else read_journald)(entries)
    lines = tally.over(lines) if tally else lines
    match format:
        case "csv":
            return read_csv(lines, fields_read(config), config.event_time_field, state)
        case "logfmt":
            return with_usual_time(config, each_line(lines, logfmt))
        case "access":
            return each_line(lines, access)
        case _:
            pattern = config.pattern if isinstance(config, Formatted) else None
            return with_usual_time(config, read_text(lines, pattern, state))


def with_usual_time(config: Connector, entries: Iterator[Entry]) -> Iterator[Entry]:
    """Where the catalog names no time field, a log's is taken from the names that logs give it."""
    for entry in entries:
        if config.event_time_field is None and not isinstance(entry, Rejection):
            take_usual_time(entry[1])
        yield entry


def take_usual_time(record: Record) -> Record:
    if TIME not in record and (name := next((name for name in TIME_NAMES if name in record), None)):
        record[TIME] = record.pop(name)
    return record


def unpacked(config: Connector, entries: Iterator[Entry], memory: Record) -> Iterator[Entry]:
    return entries if type(config).unpack is Connector.unpack else _unpacked(config, entries, memory)


def _unpacked(config: Connector, entries: Iterator[Entry], memory: Record) -> Iterator[Entry]:
    for entry in entries:
        if isinstance(entry, Rejection):
            yield entry
            continue
        number, payload = entry
        try:
            for record in config.unpack(payload, memory):
                yield (
                    Rejection(number, record.reason, record.text) if isinstance(record, Rejection) else (number, record)
                )
        except MISSHAPEN as error:
            yield Rejection(number, describe_misshapen(error), as_json(payload))


def misshapen(part: object, error: Exception) -> Rejection:
    """For one part of a payload, so that the others are still read."""
    return Rejection(0, describe_misshapen(error), text_of(part) or "")


def describe_misshapen(error: Exception) -> str:
    if isinstance(error, ValueError):
        return str(error)
    return "not what this connector reads: " + (f"it has no {error}" if isinstance(error, KeyError) else str(error))


def fields_read(config: Connector) -> list[str]:
    """The paths that the catalog names."""
    labels = [label.field or label.name for label in config.labels if label.const is None]
    named = [config.event_time_field, config.id_field, *labels, *template_fields(config.text_template or "")]
    return [name for name in named if name]
