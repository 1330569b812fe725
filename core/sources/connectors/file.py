"""Log files on the worker's own disk."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from ....catalog.errors import InputError, SourceError
from ....catalog.fields import OneOrMany, Text
from ....catalog.sources import Label
from ...model.event import Rejection
from ..connector import FILE, TEXT, Entry, Page, Pull, PulledConnector, Record
from ..files.following import Block, Followed, Follower
from ..files.lines import GZIP_ERRORS, numbered
from ..formatted import FILE_LABEL, Formatted
from ..limits import MB
from ..parse.records import format_of, read_entries, take_usual_time

_TRACE_FORMATS = ("text", "docker", "journald")
_PAGE_BYTES = 2 * MB
_WRITING_S = 5
_TRACE_LINES = 1000


class File(Formatted, PulledConnector):
    """Files that are followed as they grow, across rotation and truncation."""

    path: Annotated[list[Text], OneOrMany] = Field(default=[])
    """Paths or globs, from the catalog's folder. Without one the source only takes posts and `ingest`."""

    def all_labels(self) -> list[Label]:
        labels = super().all_labels()
        return labels if any(label.name == FILE_LABEL.name for label in labels) else [*labels, FILE_LABEL]

    def is_pulled(self) -> bool:
        return bool(self.path)

    def unpack(self, payload: Record, memory: Record) -> tuple[Record]:
        return (payload if self.event_time_field else take_usual_time(payload),)

    def pull(self, pull: Pull) -> Iterator[Page]:
        follower = Follower(self.path, pull.folder, pull.cursor, pull.now)
        problems: list[str] = []
        waiting: list[Entry] = []
        size = 0
        for file in follower.files:
            try:
                for block in file.blocks(pull.now):
                    if (entries := self._read(file, block, pull.now)) is None:
                        break
                    waiting += entries
                    if (size := size + sum(map(len, block.lines))) >= _PAGE_BYTES:  # many small files share a page
                        yield Page(waiting, follower.cursor())
                        waiting, size = [], 0
            except (OSError, InputError, *GZIP_ERRORS) as error:
                problems.append(f"cannot read {file.path}: {getattr(error, 'strerror', None) or error}")
        yield Page(waiting, follower.cursor(finished=not problems))
        if problems:  # only now, so that one unreadable file does not hold up the others
            raise SourceError(problems[0])

    def _read(self, file: Followed, block: Block, now: float) -> list[Entry] | None:
        """Moves the file's place past what it returns. None when all of the block must wait for more."""
        format, place, lines = format_of(self, file.name), file.place, block.lines
        if format in _TRACE_FORMATS and (block.has_more or now - file.modified < _WRITING_S):
            lines = self._without_open_event(format, block, place.state)
        if not lines:
            return None
        state = dict(place.state)
        stripped = numbered([line.rstrip(b"\r\n") for line in lines], place.lines + 1)
        entries: list[Entry] = []
        for entry in read_entries(self, format, iter(stripped), state):
            if isinstance(entry, Rejection):
                entries.append(Rejection(entry.line, f"{file.path.name}: {entry.reason}", entry.text))
            else:
                entries.append((entry[0], {FILE: file.name, **self.unpack(entry[1], {})[0]}))
        file.advance(lines, state)
        return entries

    def _without_open_event(self, format: str, block: Block, state: Record) -> list[bytes]:
        """Leaves the last event for later if the rest of its stack trace may still follow."""
        skipped = max(len(block.lines) - _TRACE_LINES, 0)
        tail = numbered([line.rstrip(b"\r\n") for line in block.lines[skipped:]], skipped)
        events = [
            entry for entry in read_entries(self, format, iter(tail), dict(state)) if not isinstance(entry, Rejection)
        ]
        start, record = max(events, key=lambda event: event[0], default=(0, {TEXT: ""}))
        if block.has_more:
            return block.lines[: start or None]
        return (
            block.lines[:start]
            if record[TEXT].rpartition("\n")[2].startswith((" ", "\t", "Traceback"))
            else block.lines
        )
