"""Splits a query's buckets into whole hours, whole minutes, and the odd seconds that only raw events can answer."""

from dataclasses import dataclass

import numpy as np

from ..events.columns import MICROS, Ints, Mask


@dataclass(frozen=True, slots=True)
class Spans:
    """Sorted, separate stretches [start, end) in microseconds. `column` is the query's bucket that each belongs to."""

    start: Ints
    end: Ints
    column: Ints

    def __len__(self) -> int:
        return len(self.start)

    @property
    def extent(self) -> tuple[int, int]:
        return int(self.start[0]), int(self.end[-1])

    def split(self, step: int) -> tuple["Spans", "Spans"]:
        """Returns the part of each stretch that is whole steps, such as hours, and the parts left over at its ends."""
        micros = step * MICROS
        first = np.minimum(-(-self.start // micros) * micros, self.end)
        last = np.maximum(self.end // micros * micros, first)
        starts, ends = np.column_stack((self.start, last)).ravel(), np.column_stack((first, self.end)).ravel()
        return _not_empty(first, last, self.column), _not_empty(starts, ends, np.repeat(self.column, 2))

    def cut(self, at: int) -> tuple["Spans", "Spans"]:
        """Returns the parts before a moment, and the parts from it on."""
        before = _not_empty(self.start, np.minimum(self.end, at), self.column)
        return before, _not_empty(np.maximum(self.start, at), self.end, self.column)

    def touch(self, first: int, last: int) -> bool:
        """Says whether any moment from `first` to `last` lies in a stretch."""
        place = self.end.searchsorted(first, "right")
        return bool(place < len(self) and self.start[place] <= last)

    def locate(self, times: Ints) -> tuple[Mask, Ints]:
        """Given sorted times, returns a mask of those that lie in a stretch, and the column of each of those."""
        bounds = times.searchsorted(np.column_stack((self.start, self.end)).ravel())
        lengths = np.diff(bounds, prepend=0, append=len(times))
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths), np.repeat(self.column, lengths[1::2])


def spans_between(edges: Ints) -> Spans:
    return _not_empty(edges[:-1], edges[1:], np.arange(len(edges) - 1, dtype=np.int32))


def _not_empty(start: Ints, end: Ints, column: Ints) -> Spans:
    kept = start < end
    return Spans(start[kept], end[kept], column[kept])
