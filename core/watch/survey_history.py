"""The rollups behind a survey, kept from one window to the next so that only new buckets are read."""

from itertools import pairwise

import numpy as np

from ..signals.arrays import Floats
from ..store.events import EventStore
from ..store.grid import Grid, Keep, Series
from ..store.selection import Selection


class History:
    def __init__(self, events: EventStore, selection: Selection, keep: Keep) -> None:
        self._events, self._selection, self._keep = events, selection, keep
        self._columns: dict[tuple[float, float], int] = {}
        self._rows: dict[Series, int] = {}
        self.series: list[Series] = []
        """Measurements first. The same list for as long as no new series appears."""
        self.count = np.zeros((0, 0), np.int32)
        self.values: list[Floats] = [np.zeros((0, 0))] * 3
        """The total, low and high of each measurement."""

    def move_to(self, edges: list[float]) -> None:
        buckets = list(pairwise(edges))
        kept = np.array([self._columns.get(bucket, -1) for bucket in buckets])
        self._columns = {bucket: column for column, bucket in enumerate(buckets)}
        if (kept < 0).all():
            grid = self._read(edges)
            self.series, self.count = grid.series, grid.count
            self.values = [grid.total, grid.low, grid.high]
            self._rows = {}
            return
        self.count, self.values = self.count[:, kept], [values[:, kept] for values in self.values]
        borders = np.flatnonzero(np.diff(kept < 0, prepend=False, append=False))
        for first, last in borders.reshape(-1, 2).tolist():
            self._place(self._read(edges[first : last + 1]), slice(first, last))

    def _read(self, edges: list[float]) -> Grid:
        return self._events.grid(self._selection, edges, keep=self._keep)

    def _place(self, grid: Grid, columns: slice) -> None:
        self._rows = self._rows or {series: row for row, series in enumerate(self.series)}
        if new := [series for series in grid.series if series not in self._rows]:
            self._add(new)
        rows = np.array([self._rows[series] for series in grid.series], np.intp)
        self.count[:, columns] = 0
        self.count[rows, columns] = grid.count
        for values, read, empty in zip(self.values, (grid.total, grid.low, grid.high), _EMPTY, strict=True):
            values[:, columns] = empty
            values[rows[: len(read)], columns] = read

    def _add(self, new: list[Series]) -> None:
        """New measurements go at the very front and the rest at the very back, which keeps measurements first."""
        front = sum(series.kind == "number" for series in new)
        self.series = [*new[:front], *self.series, *new[front:]]
        self._rows = {series: row for row, series in enumerate(self.series)}
        self.count = np.pad(self.count, ((front, len(new) - front), (0, 0)))
        self.values = [
            np.pad(values, ((front, 0), (0, 0)), constant_values=empty)
            for values, empty in zip(self.values, _EMPTY, strict=True)
        ]


_EMPTY = (0.0, np.nan, np.nan)
