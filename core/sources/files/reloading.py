"""Loads a file again after it has grown or been corrected, without storing its old lines twice."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
import orjson

from ....catalog.durations import DAY
from ...model.event import Batch
from ...store.events.store import EventStore
from ...store.query.selection import Selection
from ..parse.fields import digest
from .names import base_name, unpacked_name, unrotated_name

_OPENING_EVENTS = 2
"""This many first events identify a file. One is not enough, since the corrected line may be the first."""


class Reload:
    """A file was loaded before if it has that one's path, or a rotation of its name, and one of its first events.

    Only then are equal events taken to be the same event: two hosts' logs may well hold the same line.
    """

    def __init__(self, source: str, path: Path, member: str | None, events: EventStore, now: float) -> None:
        self._source, self._events, self._now = source, events, now
        self._names, self._earlier_names = _names(path.resolve(), member)
        self._was_loaded: bool | None = None
        self._is_dated: bool | None = None
        self._earlier: list[np.ndarray] = []
        self._content = hashlib.sha256()
        self._to_remember: list[str] = []

    def without_stored(self, batch: Batch, key: str | None, *, is_dated: bool) -> Batch:
        """Drops the stored events from the next chunk. `is_dated` says that their lines state their full times."""
        if not batch or batch.ids:
            return batch
        self._is_dated = is_dated if self._is_dated is None else self._is_dated
        return self._without_equal_events(batch, key) if self._is_dated else self._without_loaded_start(batch, key)

    def remember(self) -> None:
        """Call it once the chunk is stored."""
        while self._to_remember:
            self._record(self._to_remember.pop())

    def _without_loaded_start(self, batch: Batch, key: str | None) -> Batch:
        """Without dates, equal lines prove nothing. They are dropped only if they are the whole of an earlier load."""
        arrival = round(self._now, 6)
        clocks = [None if at == arrival else round(at % DAY, 3) for at in batch.times]
        rows = list(
            map(orjson.dumps, zip(clocks, batch.texts, *batch.labels.values(), *batch.numbers.values(), strict=True))
        )
        loaded = 0
        if self._recognises(clocks, batch.texts) and not (key and self._events.has_delivery(self._source, key)):
            content = self._content.copy()
            for count, row in enumerate(rows, 1):
                content.update(row)
                loaded = count if self._events.has_delivery(self._source, f"end:{content.hexdigest()}") else loaded
            self._was_loaded = False  # An earlier load ended in this chunk or differs from it, so the rest is new.
        self._content.update(b"".join(rows))
        self._to_remember.append(f"end:{self._content.hexdigest()}")
        return _rows_of(batch, list(range(loaded, len(batch)))) if loaded else batch

    def _without_equal_events(self, batch: Batch, key: str | None) -> Batch:
        """Of five equal lines, two stay if three are stored."""
        if not self._recognises(batch.times, batch.texts):
            return batch
        names = sorted(batch.labels)
        marks = np.array(_marks(batch.times, batch.texts, {name: batch.labels[name] for name in names}))
        self._earlier.append(marks)
        if key and self._events.has_delivery(self._source, key):
            return batch  # The store recognises the key and drops the whole chunk.
        spare = self._stored(batch, names)
        for earlier in self._earlier[:-1]:
            spare.subtract(earlier[np.isin(earlier, marks)].tolist())
        new: list[int] = []
        for row, mark in enumerate(marks.tolist()):
            spare[mark] -= 1
            if spare[mark] < 0:
                new.append(row)
        return _rows_of(batch, new)

    def _recognises(self, times: Sequence[float | None], texts: list[str]) -> bool:
        if self._was_loaded is None:
            opening = list(zip(times[:_OPENING_EVENTS], texts, strict=False))

            def keys(names: set[str]) -> list[str]:
                return [f"opening:{digest(ascii(name), *event)}" for name in names for event in opening]

            self._was_loaded = any(self._events.has_delivery(self._source, key) for key in keys(self._earlier_names))
            for key in keys(self._names):
                self._record(key)
        return self._was_loaded

    def _record(self, key: str) -> None:
        self._events.append(self._source, Batch([], []), now=self._now, delivery_key=key)

    def _stored(self, batch: Batch, names: list[str]) -> Counter[int]:
        times, found = np.round(np.array(batch.times) * 1e6), Counter[int]()
        for frame in self._events.scan(Selection((self._source,)), min(batch.times), max(batch.times) + 1):
            if rows := frame.take(np.isin(np.round(frame.times * 1e6), times)):
                found.update(_marks(rows.times.tolist(), rows.texts(), {name: rows.label(name) for name in names}))
        return found


def _names(path: Path, member: str | None) -> tuple[set[str], set[str]]:
    """Gives the names under which to remember a file, and those under which it may have been loaded before.

    `app.log.1` may have been `app.log` in any folder. `web-2.log` may have been `web.log`, but never `web-1.log`.
    """
    inner = PurePosixPath(member or path.name)
    own = str(path / inner) if member else str(path)
    plain = unrotated_name(inner.name) if "." in unrotated_name(inner.name) else unpacked_name(inner.name)
    originals = {plain, unrotated_name(inner.name), base_name(inner.name)} - {inner.name}
    if member and len(inner.parts) == 1:
        originals.add(inner.name)
    beside = {str(path.parent / inner.with_name(name)) for name in {inner.name, *originals} if name}
    return {own, plain}, {own, *originals, *beside}


def _marks(times: list[float], texts: list[str], labels: dict[str, list[str | None]]) -> list[int]:
    return list(map(hash, zip((round(at * 1e6) for at in times), texts, *labels.values(), strict=True)))


def _rows_of(batch: Batch, rows: list[int]) -> Batch:
    return Batch(
        [batch.times[row] for row in rows],
        [batch.texts[row] for row in rows],
        {name: [values[row] for row in rows] for name, values in batch.labels.items()},
        {name: [values[row] for row in rows] for name, values in batch.numbers.items()},
        {name: [values[row] for row in rows] for name, values in batch.details.items()},
    )
