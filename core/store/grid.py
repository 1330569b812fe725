"""Series by bucket, as the signals read them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import compress, starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...catalog.sources import WHOLE_SOURCE
from ..signals.signal import Entity
from .cells import Cells, Facet, Kind, add_values, no_values
from .columns import Floats, Ints, codes_in, group
from .crowding import CROWDED, MOST_ENTITIES, uncrowded
from .frame import parse_entity

__all__ = ["CROWDED", "Grid", "Series"]

Keep = Callable[[str, str, str], bool]
"""Given a series' kind, name and value, says whether it is wanted."""


class Series(NamedTuple):
    """("events", "", ""), ("label", "status", "500"), ("template", "", LINE) or ("number", "used_pct", "disk=/var")."""

    entity: Entity
    source: str
    kind: str
    name: str
    value: str


@dataclass(frozen=True, slots=True)
class Grid:
    series: list[Series]
    """Those with any event in the buckets. Measurements come first."""
    count: NDArray[np.int32]
    """[series, bucket]"""
    total: Floats
    """[series, bucket], with rows for the measurements only, as have `low` and `high`, which are NaN where empty."""
    low: Floats
    high: Floats


class Family:
    """The cells of one source and kind, gathered in few bytes until it is known how many series there are."""

    def __init__(self, source: str, kind: Kind, parts: Iterable[Cells], keep: Keep | None = None) -> None:
        self.kind = kind
        entities: dict[str, int] = {}
        facets: dict[Facet, int] = {}
        self._parts: list[Cells] = []
        known, codes = None, np.empty(0, np.int32)
        for part in parts if keep is None else _kept(parts, kind, keep):
            if part.entities is not known:
                known, codes = part.entities, codes_in(entities, part.entities)
            facet = codes_in(facets, part.facets)
            entity, facet = _narrow(codes, len(entities))[part.entity], _narrow(facet, len(facets))[part.facet]
            self._parts.append(
                Cells([], [], _narrow(part.bucket, part.bucket.max()), entity, facet, part.count, part.values)
            )
        self._width = len(facets)
        self._keys = self._distinct_keys(len(entities))
        entity, facet = np.divmod(self._keys, max(self._width, 1))
        pairs = Cells(
            list(entities), list(facets), self._keys, entity, facet, self._shares(entity, len(entities)), None
        )
        pairs = uncrowded(pairs, kind)
        self._rows, self.series = _name_rows(source, kind, pairs) if self._parts else (self._keys, [])
        self._space = len(entities) * self._width

    def fill(self, count: NDArray[np.int32], values: Floats) -> None:
        """Adds the cells to these series' rows. `values` is [3, series * bucket]."""
        row_of = np.zeros(self._space if self._is_dense(self._space) else 0, np.intp)
        if len(row_of):
            row_of[self._keys] = self._rows
        while self._parts:
            part = self._parts.pop()
            keys = self._keys_of(part)
            rows = row_of[keys] if len(row_of) else self._rows[self._keys.searchsorted(keys)]
            places = rows * count.shape[1] + part.bucket
            np.add.at(count.reshape(-1), places, part.count.astype(np.int32))
            if part.values is not None:
                add_values(values, places, part.values)

    def _shares(self, entity: Ints, entities: int) -> Ints:
        """For each pair, a count such that an entity's pairs add up to its events. Only a crowd needs them."""
        shares = np.zeros(len(entity), np.int64)
        if entities > MOST_ENTITIES:
            for part in self._parts:
                np.add.at(shares, entity.searchsorted(part.entity), part.count.astype(np.int64))
        return shares

    def _keys_of(self, part: Cells) -> Ints:
        return part.entity.astype(np.int64) * self._width + part.facet

    def _is_dense(self, space: int) -> bool:
        """Whether a table of every (entity, facet) is cheaper than sorting."""
        return space <= min(4_000_000, 16 * sum(map(len, self._parts)) + 4096)

    def _distinct_keys(self, entities: int) -> Ints:
        if self._is_dense(entities * self._width):
            seen = np.zeros(entities * self._width, np.bool_)
            for part in self._parts:
                seen[self._keys_of(part)] = True
            return np.flatnonzero(seen)
        found: list[Ints] = []
        for part in self._parts:
            found.append(self._keys_of(part))
            if sum(map(len, found[1:])) > max(len(found[0]), 500_000):
                found = [_distinct(found)]
        return _distinct(found)


def assemble(families: Sequence[Family], buckets: int) -> Grid:
    families = sorted(families, key=lambda family: family.kind not in ("number", "lag"))
    series = [one for family in families for one in family.series]
    measured = sum(len(family.series) for family in families if family.kind in ("number", "lag"))
    count, values = np.zeros((len(series), buckets), np.int32), no_values(measured * buckets)
    first = 0
    for family in families:
        last = first + len(family.series)
        family.fill(count[first:last], values[:, first * buckets : last * buckets])
        first = last
    return Grid(series, count, *values.reshape(3, measured, buckets))


def _kept(parts: Iterable[Cells], kind: Kind, keep: Keep) -> Iterator[Cells]:
    is_kept = cache(partial(keep, kind))
    for part in parts:
        kept = np.fromiter(starmap(is_kept, part.facets), np.bool_, len(part.facets))
        if kept.all():
            yield part
        elif kept.any():
            rest = part.take(np.flatnonzero(kept[part.facet]))
            if rest:
                yield replace(rest, facets=list(compress(part.facets, kept)), facet=(np.cumsum(kept) - 1)[rest.facet])


def _name_rows(source: str, kind: Kind, pairs: Cells) -> tuple[Ints, list[Series]]:
    """Each pair's row, and the rows' series, in an order that does not depend on how the events were stored."""
    whole = f"{WHOLE_SOURCE}={source}"
    if CROWDED in pairs.entities:
        index: dict[str, int] = {}
        codes = codes_in(index, [whole if name == CROWDED else name for name in pairs.entities])
        pairs = replace(pairs, entities=list(index), entity=codes[pairs.entity])
    pairs = pairs.trimmed()
    keys, rows = group(pairs.entity.astype(np.int64) * len(pairs.facets) + pairs.facet)
    entity, facet = np.divmod(keys, len(pairs.facets))
    entities, tails = list(map(parse_entity, pairs.entities)), [(source, kind, *facet) for facet in pairs.facets]
    return rows, [Series(entities[e], *tails[f]) for e, f in zip(entity.tolist(), facet.tolist(), strict=True)]


def _narrow(values: Ints, highest: int) -> Ints:
    return values.astype(np.min_scalar_type(highest))


def _distinct(keys: Sequence[Ints]) -> Ints:
    ordered = np.sort(np.concatenate(keys))
    return ordered[np.diff(ordered, prepend=-1) > 0]
