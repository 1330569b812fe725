"""Turns the names in a question into the events that it is about, and refuses names that do not exist."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice

from ...catalog.agents import Params
from ...catalog.errors import UsageError, unknown
from ...catalog.schema import Catalog
from ...catalog.sources import FINDING_LABELS, FINDINGS, WHOLE_SOURCE
from ...catalog.triggers import Filter
from ..sources.registry import traits_of
from ..store.events.store import EventStore
from ..store.query.selection import Selection
from ..text.escaping import one_line
from ..text.failure_words import Vocabulary

Pairs = Sequence[tuple[str, str]]
LONGEST_SELECTOR = 2000

# A value runs to the next `label=`, so that it may hold spaces without quotes.
_PAIR = re.compile(r"""([\w.-]+)\s*=\s*("[^"]*"|'[^']*'|.*?)(?:(?:\s+(?i:and)\s+|[\s,]+)(?=[\w.-]+\s*=)|$)""")


def parse_selector(selector: str) -> list[tuple[str, str]]:
    """`service=cart status=500`, also with commas, quotes or braces, as people and models write it."""
    rest = selector.strip()
    rest = rest[1:-1].strip() if rest.startswith("{") and rest.endswith("}") else rest
    if len(rest) > LONGEST_SELECTOR:
        raise UsageError(f"a selector may be {LONGEST_SELECTOR:,} characters long")
    pairs: list[tuple[str, str]] = []
    while rest and rest != "*":
        if not (pair := _PAIR.match(rest)):
            raise UsageError(f"{selector!r} must look like label=value, or several of these with spaces between")
        label, value = pair.groups()
        is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
        pairs.append((label, value[1:-1] if is_quoted else value))
        rest = rest[pair.end() :]
    return pairs


class Scope:
    """One project's events, and the names by which they can be asked for."""

    def __init__(self, events: EventStore, catalog: Catalog) -> None:
        self.events, self.catalog = events, catalog
        self.sources = tuple(source.name for source in catalog.sources)

    @cached_property
    def params(self) -> Params:
        """What the agents' `params` say about failures and limits, taken together."""
        each = [agent.params for agent in self.catalog.agents]
        return Params(
            failure_values=[value for params in each for value in params.failure_values],
            ok_values=[value for params in each for value in params.ok_values],
            limits={name: limit for params in reversed(each) for name, limit in params.limits.items()},
        )

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.params.failure_values, self.params.ok_values)

    @cached_property
    def traced_sources(self) -> tuple[str, ...]:
        return tuple(name for name in self.sources if traits_of(self.catalog, name).carries_spans)

    @property
    def key_label(self) -> str:
        """The label that names entities, where a question does not say."""
        keys = [self.catalog.key_label(trigger) for trigger in self.catalog.triggers]
        return next(filter(None, (*keys, *(source.primary for source in self.catalog.sources))), WHOLE_SOURCE)

    def label(self, name: str) -> str:
        declared = {label.name for source in self.catalog.sources for label in source.labels}
        declared.update((WHOLE_SOURCE, *FINDING_LABELS))
        if name not in declared and name not in (stored := self.events.label_names((*self.sources, FINDINGS))):
            raise UsageError(unknown("label", name, (*declared, *stored)))
        return name

    def select(self, where: Pairs = (), sources: Iterable[str] = (), *, by: str = "", contains: str = "") -> Selection:
        """Several values of one label are alternatives. Findings count only where a question names them."""
        wanted: dict[str, list[str]] = {}
        for label, value in where:
            wanted.setdefault(self.label(label), []).append(value)
        named = list(sources)
        if WHOLE_SOURCE not in self._declared_on_events:
            named += wanted.pop(WHOLE_SOURCE, [])
        for name in named:
            if name not in (*self.sources, FINDINGS):
                raise UsageError(unknown("source", name, (*self.sources, FINDINGS)))
        about_findings = {by and self.label(by), *wanted}.intersection(FINDING_LABELS) - self._declared_on_events
        filters = [
            Filter(field=label, value=values[0]) if len(values) == 1 else Filter(field=label, op="in", value=(*values,))
            for label, values in wanted.items()
        ]
        if contains:
            filters.append(Filter(field="text", op="contains", value=contains))
        return Selection(tuple(named) or self.sources + (FINDINGS,) * bool(about_findings), tuple(filters))

    def misspelling(self, selection: Selection, start: float, end: float) -> str | None:
        """For a question that found nothing: the nearest spelling of a value that no event of the window has."""
        for rule in selection.filters:
            if rule.op == "eq" and isinstance(rule.value, str):
                values = self.events.counts(Selection(selection.sources), rule.field, start, end)
                if values and rule.value not in values:
                    return one_line(f"In this window: {unknown(rule.field, rule.value, islice(values, 2000))}", 400)
        return None

    @cached_property
    def _declared_on_events(self) -> set[str]:
        return {label.name for source in self.catalog.sources for label in source.labels}
