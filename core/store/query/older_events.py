"""Masks the events that release 0.1.0 stored, as they are read. What is stored stays as it is until it expires."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ..events.columns import DETAIL, LABEL, TEMPLATE, Coded, Lines, Table, codes_in, encode, is_lines
from ..events.maskers import Maskers
from ..rollups.cells import Cells, Facet, Kind
from ..rollups.crowding import CROWDED

_NEXT_LABEL = re.compile(r",(?=[\w.-]+=)")


class OlderEvents:
    """Masks one source's older events. The same label values come in chunk after chunk, so results are remembered."""

    def __init__(self, maskers: Maskers, source: str) -> None:
        self._maskers, self._source = maskers, source
        self._pair = lru_cache(maxsize=100_000)(self._masked_pair)
        self._value = lru_cache(maxsize=100_000)(self._masked_value)

    def table(self, table: Table) -> Table:
        def load(name: str) -> Any:
            column = table[name]
            if is_lines(name):
                return Lines(lambda rows: self._masked(name.removeprefix(DETAIL), column.read(rows)), column.rows)
            if name != TEMPLATE and not name.startswith(LABEL):
                return column
            values = self._masked("" if name == TEMPLATE else name.removeprefix(LABEL), column.values)
            if values == column.values:
                return column
            merged = encode(values)  # Two values may now be the same.
            return Coded(merged.values, merged.codes[column.codes])

        return Table(table.size, table.names, load)

    def cells(self, cells: Cells, kind: Kind) -> Cells:
        entities = list(map(self._pair, cells.entities))
        facets = [
            (
                name,
                ",".join(map(self._pair, _NEXT_LABEL.split(value))) if kind == "number" else self._value(name, value),
            )
            for name, value in cells.facets
        ]
        if entities == cells.entities and facets == cells.facets:
            return cells
        entity_codes, facet_codes = dict[str, int](), dict[Facet, int]()
        entity, facet = codes_in(entity_codes, entities)[cells.entity], codes_in(facet_codes, facets)[cells.facet]
        return replace(
            cells, entities=list(entity_codes), facets=list(facet_codes), entity=entity, facet=facet
        ).summed()

    def _masked_pair(self, pair: str) -> str:
        """Masks `label=value`, which is how a rollup names an entity, and each label of a measurement's series."""
        label, sign, value = pair.partition("=")
        return label + sign + self._value(label, value)

    def _masked_value(self, label: str, value: str) -> str:
        return value if value == CROWDED else self._masked(label, [value])[0] or ""

    def _masked(self, label: str, values: Sequence[str | None]) -> list[str | None]:
        field = self._maskers.field(self._source, label)
        masked = self._maskers.of(self._source).values(field, [value or "" for value in values])
        return [value and safe for value, safe in zip(values, masked, strict=True)]
