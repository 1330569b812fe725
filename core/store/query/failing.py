"""Finds the entities that fail in a source that has too many to watch, so that a grid can keep them whole."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ....catalog.durations import DAY, HOUR
from ..events.columns import MICROS
from ..rollups.cells import Cells, Kind
from ..rollups.crowding import CROWDED, MOST_ENTITIES, only_entities
from .grid import Keep, kept_cells
from .snapshot import SourceView
from .spans import Spans, spans_between

MOST_FAILING = 2 * MOST_ENTITIES // 3
"""The other third of the places goes to the busiest entities."""
_MOST_COUNTED = 10 * MOST_FAILING
_HOUR = HOUR * MICROS


@dataclass(frozen=True)
class Failing:
    entities: frozenset[str]
    exact_from: int
    """From this time on their events can be counted exactly. Earlier ones stay folded, rather than look incomplete."""

    def cells(self, view: SourceView, kind: Kind, spans: Spans) -> Iterator[Cells]:
        earlier, later = spans.cut(self.exact_from)
        for cells in view.cells(kind, earlier):
            yield only_entities(cells, np.array([name not in self.entities for name in cells.entities]))
        yield from view.cells(kind, later, exact=[CROWDED])


def find_failing(view: SourceView, end: int, is_failure: Keep) -> Failing:
    """Takes those that failed in the hour or two before `end`, then those of the day before, so recovery is seen."""
    lately, exact_from = (end // _HOUR - 1) * _HOUR, view.exact_from(end)
    recent, earlier = spans_between(np.array([lately - DAY * MICROS, end])).cut(exact_from)[1].cut(lately)[::-1]
    failures = _by_entity(_failures(view, recent, is_failure))
    if len(failures) > MOST_FAILING:  # one that always fails goes before a busier one that seldom does
        events = _by_entity(view.cells("events", recent, exact=[CROWDED]), among=failures)
        ranked = sorted(failures, key=lambda name: (-(failures[name] ** 2) / max(events[name], 1), name))
    else:
        ranked = [*failures, *(name for name, _ in _by_entity(_failures(view, earlier, is_failure)).most_common())]
    return Failing(frozenset(list(dict.fromkeys(ranked))[:MOST_FAILING]), exact_from)


def _failures(view: SourceView, spans: Spans, is_failure: Keep) -> Iterator[Cells]:
    for kind in ("label", "template"):
        yield from kept_cells(view.cells(kind, spans, exact=[CROWDED]), kind, is_failure)


def _by_entity(parts: Iterable[Cells], among: Counter[str] | None = None) -> Counter[str]:
    found: Counter[str] = Counter()
    for cells in parts:
        totals = np.bincount(cells.entity, cells.count)
        for code in np.flatnonzero(totals).tolist():
            if among is None or cells.entities[code] in among:
                found[cells.entities[code]] += int(totals[code])
        if len(found) > _MOST_COUNTED:
            found = Counter(dict(found.most_common(_MOST_COUNTED // 2)))
    return found
