"""Finds, from rollups alone, the few stretches of a busy window that show every kind of line in it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....catalog.durations import HOUR, MINUTE
from ..events.columns import MICROS, Ints, group
from ..rollups.cells import Facet, Kind
from ..rollups.crowding import CROWDED
from .grid import Keep, kept_cells
from .snapshot import SourceView
from .spans import Spans, spans_between

WORTH_SKIMMING = 32
"""A window with fewer chunks than this is quicker to read whole."""
_MOST_BUCKETS = 240


@dataclass(frozen=True, slots=True)
class Skim:
    stretches: list[tuple[float, float]]
    """The parts of the window to read, each as [start, end), newest first."""
    templates: Counter[tuple[str, str]]
    """The number of events in the whole window, by source and template."""


def skim(views: Sequence[SourceView], start: int, end: int, each: int, keep: Keep) -> Skim | None:
    """Returns None where the rollups cannot tell which parts to read, or where that would save no time."""
    busy = [(view, extent) for view in views if (extent := view.chunk_extent(start, end))]
    if sum(chunks for _, (chunks, _, _) in busy) < WORTH_SKIMMING or any(view.rollup is None for view, _ in busy):
        return None
    edges = _edges(start, end, min(first for _, (_, first, _) in busy), max(last for _, (_, _, last) in busy))
    spans, needed = spans_between(edges), np.zeros(len(edges) - 1, np.bool_)
    templates: Counter[tuple[str, str]] = Counter()
    for view in views:
        lines = _by_bucket(view, "template", spans)
        if ("", CROWDED) in lines:
            return None
        templates.update({(view.source, template): int(counts.sum()) for (_, template), counts in lines.items()})
        for counts in (*lines.values(), *_by_bucket(view, "label", spans, keep).values()):
            later = counts[::-1].cumsum()[::-1] - counts
            needed |= (counts > 0) & (later < each)
    borders = edges[np.flatnonzero(np.diff(needed, prepend=False, append=False))] / MICROS
    return Skim([(first, last) for first, last in borders.reshape(-1, 2)[::-1].tolist()], templates)


def _edges(start: int, end: int, first: int, last: int) -> Ints:
    """Cuts [start, end) into buckets, at whole minutes or hours between the `first` and the `last` event."""
    first, last = max(first, start), min(last, end - 1)
    step = MINUTE * MICROS
    if last - first > _MOST_BUCKETS * step:
        step = HOUR * MICROS * -(-(last - first) // (_MOST_BUCKETS * HOUR * MICROS))
    return np.concatenate(([start], np.arange(first // step + 1, last // step + 1) * step, [end]))


def _by_bucket(view: SourceView, kind: Kind, spans: Spans, keep: Keep | None = None) -> dict[Facet, Ints]:
    found: dict[Facet, Ints] = defaultdict(lambda: np.zeros(len(spans), np.int64))
    for cells in kept_cells(view.cells(kind, spans), kind, keep):
        used, facet = group(cells.facet)
        counts = np.bincount(facet * len(spans) + cells.bucket, cells.count, len(used) * len(spans)).astype(np.int64)
        for code, row in zip(used.tolist(), counts.reshape(len(used), -1), strict=True):
            found[cells.facets[code]] += row
    return found
