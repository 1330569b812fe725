"""Keeps rollups small when a label, such as a request id, has too many values.

Rare values are folded: they are counted together under the one name `CROWDED`. Totals stay exact, and raw events keep
every value.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ...text.failure_words import is_failure, looks_failing
from ..events.columns import Ints, Mask, codes_in, group
from .cells import Cells, Kind

CROWDED = "\x00crowded"
"""This name stands for all the values, or all the entities, that were folded together."""
MOST_ENTITIES = 30_000
MOST_VALUES: dict[Kind, int] = {"label": 1_000, "template": 2_000, "number": 2_000, "events": 1, "lag": 1}
"""One name may have this many values, and a few more for each entity, since every host has its own pods or disks."""
VALUES_PER_ENTITY = 4


def uncrowded(cells: Cells, most_values: int, spared: Collection[str] = ()) -> Cells:
    """Renames rare entities and values to `CROWDED` where there are too many. The cells are not summed again."""
    if len(cells.entities) > MOST_ENTITIES and len(group(cells.entity)[0]) > MOST_ENTITIES:
        cells = busiest_entities(cells, MOST_ENTITIES // 3, spared)
    if len(cells.facets) <= most_values:
        return cells
    names: dict[str, int] = {}
    facet_names = codes_in(names, [name for name, _ in cells.facets])
    cell_names = facet_names[cells.facet]
    for name, size in zip(names, np.bincount(facet_names).tolist(), strict=True):
        if size > most_values:
            rows = np.flatnonzero(cell_names == names[name])
            cells = _folded(cells, rows[_to_fold(cells.take(rows), name, most_values)], name)
    return cells


def busiest_entities(cells: Cells, most: int, spared: Collection[str]) -> Cells:
    """Keeps the `most` busiest entities and the `spared` ones, so that one-off names do not hide the real ones."""
    kept = np.array([name in spared for name in cells.entities])
    kept[np.flatnonzero(_commonest(cells.entity, cells.count, most))] = True
    return only_entities(cells, kept)


def only_entities(cells: Cells, kept: Mask) -> Cells:
    """Folds each entity for which `kept` is false."""
    codes = np.flatnonzero(kept)
    names = {CROWDED: 0}
    renamed = np.zeros(len(cells.entities), np.int32)
    renamed[codes] = codes_in(names, [cells.entities[code] for code in codes.tolist()])
    return replace(cells, entities=list(names), entity=renamed[cells.entity])


def crowded_names(cells: Cells) -> list[str]:
    """Returns the names whose values were folded, and `CROWDED` itself if entities were."""
    return [name for name, value in cells.facets if value == CROWDED] + [CROWDED] * (CROWDED in cells.entities)


def _to_fold(cells: Cells, name: str, most: int) -> Mask:
    """Picks the rare values of the entities that have the most values, so that other entities keep theirs."""
    pairs = group(cells.entity.astype(np.int64) * len(cells.facets) + cells.facet)[0]
    values_of = np.bincount(pairs // len(cells.facets))
    allowed = most + VALUES_PER_ENTITY * int(np.count_nonzero(values_of))
    if len(group(cells.facet)[0]) <= allowed:
        return np.zeros(len(cells), np.bool_)
    fewest_first = np.sort(values_of)
    too_many = fewest_first[np.searchsorted(np.cumsum(fewest_first), allowed, "right")]
    noisy = values_of >= min(too_many, fewest_first[-1] // 4)  # if all have about as many, all are noisy
    rare = noisy[cells.entity] & ~_commonest(cells.facet, cells.count, allowed // 2)[cells.facet]
    return rare & ~np.isin(cells.facet, _failures(cells.take(rare), name)[: allowed // 4])


def _failures(cells: Cells, name: str) -> list[int]:
    """Returns the facets that report a failure, commonest first. `name` is their label, or empty for templates."""
    if cells.values is not None or (name and not is_failure(name, "request failed")):
        return []  # a label such as `user` holds names, and reading each of those would slow ingest
    totals = np.bincount(cells.facet, cells.count)
    used: list[int] = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)].tolist()
    values = ((code, cells.facets[code][1]) for code in used)
    return [code for code, value in values if (is_failure(name, value) if name else looks_failing(value))]


def _commonest(codes: Ints, counts: Ints, most: int) -> Mask:
    """Returns a mask of the `most` commonest codes. Those that tie for the last place are all left out."""
    totals = np.bincount(codes, counts, minlength=most + 1)
    return totals > np.sort(totals)[-1 - most]


def _folded(cells: Cells, rows: Ints, name: str) -> Cells:
    if not len(rows):
        return cells
    facets = cells.facets if (name, CROWDED) in cells.facets else [*cells.facets, (name, CROWDED)]
    facet = cells.facet.astype(np.int32)
    facet[rows] = facets.index((name, CROWDED))
    return replace(cells, facets=facets, facet=facet)
