"""Works out a sample file's connector and format, for `init --from`."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ....catalog.errors import InputError
from ...model.event import Rejection
from ..connector import TEXT, Entry, Record
from ..connectors.webhook import Webhook
from ..files.archives import open_input
from ..files.lines import Line, read_lines
from ..formats.json_lines import read_json
from ..limits import BODY_BYTES, BODY_LINES
from ..parse.fields import lookup
from ..parse.records import read_entries
from ..registry import BUILT_IN, CONFIGS

SAMPLE_RECORDS = 5000


@dataclass(frozen=True)
class Sample:
    connector: str
    format: str
    records: list[Record]


def read_sample(path: Path) -> Sample:
    with open_input(path) as (members, _):
        member = next(members)
        lines = list(_head(read_lines(member.stream)))
    if not lines:
        raise InputError(f"{path} is empty")
    if any(line.lstrip().startswith(b"{") or line.strip() == b"[" or line.startswith(b"[{") for _, line in lines[:2]):
        if not (records := _mostly_read(read_json(iter(lines)))):
            raise InputError(f"{path} starts like JSON, but most of it is not")
        first = records[0]
        for connector in BUILT_IN:
            if any(lookup(first, path) is not None for path in CONFIGS[connector].sample_paths):
                return Sample(connector, "json", records)
        if format := "docker" if first.keys() >= {"log", "stream"} else "__REALTIME_TIMESTAMP" in first and "journald":
            return Sample("webhook", format, _read_as(format, lines))
        return Sample("webhook", "json", records)
    is_table = bool({".csv", ".tsv"} & {suffix.lower() for suffix in Path(member.name or path).suffixes})
    candidates = () if has_containers(_read_as("text", lines[:50])) else ("access", "logfmt", "csv")
    format = "csv" if is_table else next((each for each in candidates if _fits(each, lines)), "text")
    if not (records := _read_as(format, lines)):
        raise InputError(f"{path} has no rows that can be read as {format}")
    return Sample("webhook", format, records)


def has_containers(records: list[Record]) -> bool:
    """Says whether most lines start with a container's name. In a table with bars, they hold no time after it."""
    named = [record for record in records if record["container"]]
    is_table = not any(record["stamped"] for record in named) and all("|" in record[TEXT] for record in named)
    return len(named) * 2 > len(records) and not is_table


def _head(lines: Iterator[Line]) -> Iterator[Line]:
    """Takes as many lines as one JSON document may have, because a document cannot be read in part."""
    size = 0
    for line in islice(lines, BODY_LINES + 1):
        yield line
        if (size := size + len(line[1])) > BODY_BYTES:
            return


def _mostly_read(entries: Iterator[Entry]) -> list[Record]:
    taken = list(islice(entries, SAMPLE_RECORDS))
    records = [entry[1] for entry in taken if not isinstance(entry, Rejection)]
    return records if len(records) * 2 >= len(taken) else []


def _read_as(format: str, lines: list[Line]) -> list[Record]:
    # Naming a time field stops `ts` and the like from being taken out of the records. CSV would require that column.
    config = Webhook(event_time_field=None if format == "csv" else "time")
    return _mostly_read(read_entries(config, format, iter(lines), {}, time.time()))


def _fits(format: str, lines: list[Line]) -> bool:
    head = lines[:50]
    if format == "logfmt":
        return sum(b"=" in line.split(None, 1)[0].lstrip(b"=") for _, line in head) * 2 > len(head)
    with suppress(InputError):
        records = _read_as(format, head)
        if format == "csv":  # A log line has commas too, but a header has few digits.
            names = {name for record in records for name in record}
            return len(names) > 1 and all(len(name) < 40 and sum(map(str.isdigit, name)) < 4 for name in names)
        return bool(records)
    return False
