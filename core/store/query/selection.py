"""Which events a query is about, and what a filter means."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ....catalog.sources import WHOLE_SOURCE
from ....catalog.triggers import Filter, Trigger
from ...model.entity import Entity

COMPARISONS: dict[str, Callable[[Any, float], Any]] = {
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}


@dataclass(frozen=True)
class Selection:
    sources: tuple[str, ...]
    filters: tuple[Filter, ...] = ()
    key_field: str | None = None
    """The label that names the entity. By default it is each source's primary label."""


def selection_of(trigger: Trigger) -> Selection:
    return Selection(tuple(trigger.sources), tuple(trigger.filters), trigger.key_field)


def wanted_values(rule: Filter) -> tuple[str, ...]:
    return rule.value if isinstance(rule.value, tuple) else (rule.value,)


def as_number(text: str) -> float:
    """Reads text as a number. Any other text gives NaN, for which every comparison is false."""
    try:
        return float(text.removesuffix("%"))
    except ValueError:
        return math.nan


def passing(rule: Filter, values: Sequence[str | None]) -> list[bool]:
    """Says whether each value passes the filter. None stands for an event without the field, and passes only `neq`."""
    wanted = wanted_values(rule)
    if rule.op == "contains":
        needle = wanted[0].lower()
        return [value is not None and needle in value.lower() for value in values]
    if compare := COMPARISONS.get(rule.op):
        bound = as_number(wanted[0])
        return [value is not None and compare(as_number(value), bound) for value in values]
    if rule.op == "neq":
        return [value != wanted[0] for value in values]
    choices = set(wanted)
    return [value in choices for value in values]


def narrowed_to(selection: Selection, entity: Entity) -> Selection:
    """The part of a selection that belongs to one entity, which may be a whole source."""
    if entity.label == WHOLE_SOURCE and entity.key in selection.sources:
        return replace(selection, sources=(entity.key,))
    return replace(selection, filters=(*selection.filters, Filter(field=entity.label, value=entity.key)))
