"""Keeps rollups small when a label has a value for every event. Totals stay exact; raw events keep every value."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from .cells import Cells, Kind, joined
from .columns import Ints, Mask, codes_in, group

CROWDED = "\x00crowded"
"""Stands for all the values, or all the entities, that were folded together."""
MOST_ENTITIES = 30_000
MOST_VALUES: dict[Kind, int] = {"label": 1_000, "template": 5_000, "number": 5_000, "events": 1, "lag": 1}
"""Distinct values of one name, beyond an allowance for each entity: a pod or a disk belongs to its host."""
VALUES_PER_ENTITY = 4


def uncrowded(cells: Cells, kind: Kind) -> Cells:
    """Cell for cell, with crowded entities and values renamed. Cells that now coincide are not yet summed."""
    if len(cells.entities) > MOST_ENTITIES:
        cells = _busiest_entities(cells)
    if len(cells.facets) <= MOST_VALUES[kind]:
        return cells
    names: dict[str, int] = {}
    name_of = codes_in(names, [name for name, _ in cells.facets])
    facets, facet = list(cells.facets), cells.facet.astype(np.int32)
    for name, size in zip(names, np.bincount(name_of).tolist(), strict=True):
        if size > MOST_VALUES[kind]:
            rows = np.flatnonzero(name_of[cells.facet] == names[name])
            if (name, CROWDED) not in facets:
                facets.append((name, CROWDED))
            marker = facets.index((name, CROWDED))
            facet[rows[_to_fold(cells.entity[rows], facet[rows], marker, MOST_VALUES[kind])]] = marker
    return replace(cells, facets=facets, facet=facet)


def uncrowded_buckets(cells: Cells, kind: Kind) -> Cells:
    """Judges each bucket alone. Takes and gives summed cells."""
    if len(cells.facets) <= MOST_VALUES[kind] and len(cells.entities) <= MOST_ENTITIES:
        return cells
    starts = np.unique(cells.bucket, return_index=True)[1]
    sizes = np.diff(starts, append=len(cells))
    large = sizes > MOST_VALUES[kind]
    if not large.any():
        return cells
    spans = (slice(*span) for span, chosen in zip(pairwise([*starts, len(cells)]), large, strict=True) if chosen)
    folded = [uncrowded(cells.take(span).trimmed(), kind) for span in spans]
    rest = [cells.take(np.repeat(~large, sizes)).trimmed()] if not large.all() else []
    return joined([*folded, *rest]).summed()


def crowded_names(cells: Cells) -> list[str]:
    """`CROWDED` itself is among them when entities were folded."""
    return [name for name, value in cells.facets if value == CROWDED] + [CROWDED] * (CROWDED in cells.entities)


def _busiest_entities(cells: Cells) -> Cells:
    """Keeps at most a third of the limit, so that a flood of one-off names does not hide the real ones."""
    events = np.bincount(cells.entity, cells.count)
    if np.count_nonzero(events) <= MOST_ENTITIES:
        return cells
    busiest = np.flatnonzero(events > np.sort(events)[-1 - MOST_ENTITIES // 3])
    names = {CROWDED: 0}
    renamed = np.zeros(len(events), np.int32)
    renamed[busiest] = codes_in(names, [cells.entities[code] for code in busiest.tolist()])
    return replace(cells, entities=list(names), entity=renamed[cells.entity])


def _to_fold(entity: Ints, facet: Ints, marker: int, most: int) -> Mask:
    """Entities with the most values are folded first, so that one noisy service does not cost the others theirs."""
    values_of = np.bincount(entity)
    folded = np.zeros(len(values_of), np.bool_)
    folded[entity[facet == marker]] = True
    allowed = most + VALUES_PER_ENTITY * np.count_nonzero(values_of)
    if len(group(facet)[0]) > allowed:
        fewest_first = np.sort(values_of)
        folded |= values_of >= fewest_first[np.searchsorted(np.cumsum(fewest_first), allowed, "right")]
    return folded[entity]
