"""Loads a file again after it has grown or been corrected, without storing its old lines twice."""

from collections import Counter
from pathlib import Path

import numpy as np

from ...model.event import Batch
from ...store.events.store import EventStore
from ...store.query.selection import Selection
from ..parse.fields import digest

_OPENING_EVENTS = 2
"""This many first events identify a file. One is not enough, since the corrected line may be the first."""


class Reload:
    """A file is one that was loaded before if it has that one's path and begins with one of its first events.

    Only then are equal events taken to be the same event: two hosts' logs may well hold the same line.
    """

    def __init__(self, source: str, path: Path, events: EventStore, now: float) -> None:
        self._source, self._path, self._events, self._now = source, str(path.resolve()), events, now
        self._was_loaded: bool | None = None
        self._earlier: list[np.ndarray] = []

    def without_stored(self, batch: Batch, key: str | None) -> Batch:
        """Drops the stored events from the next chunk. Of five equal lines, two stay if three are stored."""
        if not batch or batch.ids or not self._recognises(batch):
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

    def _recognises(self, first: Batch) -> bool:
        if self._was_loaded is None:
            opening = zip(first.times[:_OPENING_EVENTS], first.texts, strict=False)
            keys = [f"opening:{digest(ascii(self._path), *event)}" for event in opening]
            self._was_loaded = any(self._events.has_delivery(self._source, key) for key in keys)
            for key in keys:
                self._events.append(self._source, Batch([], []), now=self._now, delivery_key=key)
        return self._was_loaded

    def _stored(self, batch: Batch, names: list[str]) -> Counter[int]:
        times, found = np.round(np.array(batch.times) * 1e6), Counter[int]()
        for frame in self._events.scan(Selection((self._source,)), min(batch.times), max(batch.times) + 1):
            if rows := frame.take(np.isin(np.round(frame.times * 1e6), times)):
                found.update(_marks(rows.times.tolist(), rows.texts(), {name: rows.label(name) for name in names}))
        return found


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
