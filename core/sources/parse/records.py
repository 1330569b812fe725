"""Turns numbered lines into records, first by the source's format and then by its connector."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

from ...model.event import Rejection
from ..connector import TIME, Connector, Entry, Record
from ..files.lines import Line, Tally
from ..files.names import unrotated_name
from ..formats.json_lines import read_json
from ..formats.logs import access, each_line, logfmt
from ..formats.table import read_csv
from ..formats.wrapped import read_docker, read_journald
from ..formatted import Formatted
from .event_text import as_json, template_fields
from .fields import text_of
from .times import TIME_NAMES

MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
"""Code raises these errors on JSON that is not of the shape it expects."""


def format_of(config: Connector, file_name: str) -> str:
    """Gives the source's `format`, or else the one that the file's name suggests."""
    suffix = PurePath(unrotated_name(file_name).lower()).suffix
    return config.format or ("csv" if config.any_format and suffix in (".csv", ".tsv") else "json")


def read_entries(
    config: Connector, format: str, lines: Iterator[Line], state: Record, written_at: float, tally: Tally | None = None
) -> Iterator[Entry]:
    """Parses lines in a format. `state` keeps what is needed to read on from the middle of a file, such as a header.

    `written_at` is when the last line was written, as far as is known. It dates the lines that have only a clock.
    """
    from_start, state["begun"] = "begun" not in state, True
    if format in ("json", "docker", "journald"):
        entries = read_json(lines, from_start=from_start, tally=tally)
        return entries if format == "json" else (read_docker if format == "docker" else read_journald)(entries)
    lines = tally.over(lines) if tally else lines
    match format:
        case "csv":
            return read_csv(lines, fields_read(config), config.event_time_field, state)
        case "logfmt":
            return each_line(lines, lambda line: take_usual_time(config, logfmt(line)))
        case "access":
            return each_line(lines, access)
        case _:
            from ..formats.free_text import read_text  # Its many regular expressions are slow to compile.

            pattern = config.pattern if isinstance(config, Formatted) else None
            entries = read_text(lines, config, pattern, state, written_at)
            if not pattern:
                return entries
            return (e if isinstance(e, Rejection) else (e[0], take_usual_time(config, e[1])) for e in entries)


def take_usual_time(config: Connector, record: Record) -> Record:
    """Unless the catalog names a time field, takes the record's time from a field with a usual name, such as `ts`."""
    if not (config.event_time_field or TIME in record) and (name := next((n for n in TIME_NAMES if n in record), None)):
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
                yield replace(record, line=number) if isinstance(record, Rejection) else (number, record)
        except MISSHAPEN as error:
            yield Rejection(number, describe_error(error), as_json(payload))


def misshapen(part: object, error: Exception) -> Rejection:
    """Rejects one part of a payload, such as one alert, so that the other parts are still read."""
    return Rejection(0, describe_error(error), text_of(part) or "")


def describe_error(error: Exception) -> str:
    if not isinstance(error, MISSHAPEN):
        return f"{type(error).__name__}: {error}"
    if isinstance(error, ValueError):
        return str(error)
    return "not what this connector reads: " + (f"it has no {error}" if isinstance(error, KeyError) else str(error))


def fields_read(config: Connector) -> list[str]:
    """Lists the paths into a record that the source's config names."""
    labels = [label.field or label.name for label in config.labels if label.const is None]
    named = [config.event_time_field, config.id_field, *labels, *template_fields(config.text_template or "")]
    return [name for name in named if name]
