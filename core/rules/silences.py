"""Which entities a silence mutes, and the record of what each silence kept quiet.

A silence names a label's value. It covers the entity of that name, and the entities whose events carry that value:
`flow=hourly` covers `deployment=hourly/prod`. This is worked out whenever it is asked, so it also covers an entity that
sends its first event while the silence is in force.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache, partial

from sqlmodel import Session, select

from ...catalog.durations import DAY, HOUR
from ...catalog.schema import Catalog
from ...catalog.sources import WHOLE_SOURCE
from ...catalog.triggers import ENTITY, Threshold
from ..model.entity import Entity
from ..store.query.grid import CROWDED
from ..store.query.selection import Selection, narrowed_to
from ..store.tables.runs import Silence
from .project import Project

MOST_RECORDED = 500
LATELY = DAY
"""Events count from this long before a silence began. Older ones count only for an entity that has sent none since."""


def entity_labels(catalog: Catalog) -> set[str]:
    """The labels that can name an entity in this catalog."""
    labels = {WHOLE_SOURCE, *(source.primary for source in catalog.sources)}
    for trigger in catalog.triggers:
        labels.add(trigger.key_field)
        if isinstance(trigger.condition, Threshold) and ENTITY not in trigger.condition.group_by:
            labels.update(trigger.condition.group_by[:1])
    return {label for label in labels if label}


class Coverage:
    """The entities that a silence of `named` covers, if it began at `began`. Events are read only when needed."""

    def __init__(self, project: Project, named: Entity, began: float, now: float) -> None:
        self._project, self._named = project, named
        # Whole hours are quickest to read.
        lately, end = (began - LATELY) // HOUR * HOUR, (now // HOUR + 1) * HOUR
        periods = (lately, end), (lately - project.catalog.retention.events // HOUR * HOUR, lately)
        self._periods = [cache(partial(self._verdicts, *period)) for period in periods]

    def __contains__(self, entity: Entity) -> bool:
        if entity.label == self._named.label:
            return entity == self._named
        verdicts = (period(entity.label).get(entity) for period in self._periods)
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def others(self) -> list[Entity]:
        """The watched entities that it covers now, besides the one that it names."""
        labels = entity_labels(self._project.catalog) - {self._named.label}
        seen = {entity for label in labels for period in self._periods for entity in period(label)}
        return sorted(entity for entity in seen if entity in self)

    def _verdicts(self, start: float, end: float, label: str) -> dict[Entity, bool]:
        """For each entity of this label that sent events in the period, whether they bring it under the silence."""
        catalog, events, named = self._project.catalog, self._project.events, self._named
        known = {source.name: {WHOLE_SOURCE, *events.label_names([source.name])} for source in catalog.sources}
        if not any({label, named.label} <= labels for labels in known.values()):
            return {}
        selection = Selection(tuple(name for name in known if label in known[name]), key_field=label)
        if label == WHOLE_SOURCE:
            sent, carrying = Counter[Entity](), Counter[Entity]()
            for name in known:
                one, whole = Selection((name,)), Entity(label, name)
                sent[whole] = events.counts(one, label, start, end).get(name, 0)
                carrying[whole] = events.counts(one, named.label, start, end).get(named.key, 0)
        else:
            sent, carrying = self._counted(selection, start, end), self._carrying(selection, start, end)
        # Muting one service must not mute its whole region or source, which other services share.
        needs_all = label == WHOLE_SOURCE or named.label in entity_labels(catalog)
        return {
            entity: carrying[entity] >= (sent[entity] if needs_all else 1) and carrying[entity] > 0
            for entity in sent + carrying
            if entity.label == label
        }

    def _carrying(self, selection: Selection, start: float, end: float) -> Counter[Entity]:
        """Rollups answer this, unless they do not hold the label or have folded some of it away."""
        label, key = self._named
        if label != WHOLE_SOURCE:
            wanted = {(label, key), (label, CROWDED)}
            grid = self._project.events.grid(
                selection, [start, end], ["label"], lambda _, name, value: (name, value) in wanted
            )
            if all(series.value == key and series.entity.label == selection.key_field for series in grid.series):
                return _by_entity([series.entity for series in grid.series], grid.count[:, 0].tolist())
        return self._counted(narrowed_to(selection, self._named), start, end)

    def _counted(self, selection: Selection, start: float, end: float) -> Counter[Entity]:
        grid = self._project.events.grid(selection, [start, end], ["events"])
        return _by_entity([series.entity for series in grid.series], grid.count[:, 0].tolist())


def _by_entity(entities: list[Entity], counts: list[int]) -> Counter[Entity]:
    totals: Counter[Entity] = Counter()
    for entity, count in zip(entities, counts, strict=True):
        totals[entity] += count
    return totals


class Silences(Mapping[Entity, Silence]):
    """Looking up an entity gives the silence that covers it. Iterating gives only the names that people silenced."""

    def __init__(self, project: Project, silences: list[Silence], now: float) -> None:
        self.named = {silence.entity: silence for silence in silences}
        self._coverage = [(each, Coverage(project, each.entity, each.created_at, now)) for each in silences]

    def __getitem__(self, entity: Entity) -> Silence:
        covering = (silence for silence, coverage in self._coverage if entity in coverage)
        if silence := self.named.get(entity) or next(covering, None):
            return silence
        raise KeyError(entity)

    def __iter__(self) -> Iterator[Entity]:
        return iter(self.named)

    def __len__(self) -> int:
        return len(self.named)


def in_force(session: Session, project: Project, now: float) -> Silences:
    return Silences(project, list(session.exec(select(Silence).where(Silence.until > now))), now)


def record_hidden(silence: Silence, at: float, text: str) -> None:
    silence.hidden = [*silence.hidden[1 - MOST_RECORDED :], {"at": at, "text": text}]
