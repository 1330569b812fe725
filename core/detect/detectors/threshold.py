"""Evaluates a threshold trigger. A crossing is a signal, so it is retried and bounded like any other."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, isnan

from ....catalog.durations import MINUTE, format_duration
from ....catalog.sources import WHOLE_SOURCE
from ....catalog.triggers import ENTITY, Threshold, Trigger
from ...model.entity import Entity
from ...model.signal import Signal
from ...store.events.store import EventStore
from ...store.query.selection import selection_of
from ...text.format import number

THRESHOLD = "threshold"

Group = tuple[Entity, str]
"""The entity, and the values of any further `group_by` labels."""


@dataclass(slots=True)
class _Tally:
    source: str
    count: int = 0
    total: float = 0.0
    low: float = inf
    high: float = -inf
    meeting: int = 0


def crossings(
    events: EventStore, trigger: Trigger, condition: Threshold, end: float, not_before: float
) -> list[Signal]:
    """Checks come each minute, so a shorter window is looked at as often as it takes to cover that minute."""
    floor = 0 if condition.holds(0) else not_before  # a window cut short would look like absence
    ends = [end - back for back in range(0, MINUTE, condition.window)]
    found = [_crossings_in(events, trigger, condition, max(at - condition.window, floor), at) for at in ends]
    return list({(signal.entity, signal.subject): signal for signals in found for signal in signals}.values())


def _crossings_in(events: EventStore, trigger: Trigger, condition: Threshold, start: float, end: float) -> list[Signal]:
    tallies = _tally(events, trigger, condition, start, end)
    if condition.aggregate in ("count", "sum") and condition.holds(0):
        # A rule such as `count < 1` is about absence, so it must know who was there before.
        for group, before in _tally(events, trigger, condition, start - condition.window, start).items():
            tallies.setdefault(group, _Tally(before.source))
    found: list[Signal] = []
    for (entity, rest), tally in tallies.items():
        if text := _crossing(condition, tally):
            severity = float(max(tally.count, 1) if condition.aggregate == "count" else 1 + tally.meeting)
            line = f"{text} in {format_duration(condition.window)}{rest and f' for {rest}'}"
            rule = f" (threshold {condition.predicate.strip()})"
            found.append(Signal(entity, THRESHOLD, rest, tally.source, line + rule, severity, start))
    return found


def _crossing(condition: Threshold, tally: _Tally) -> str | None:
    if condition.aggregate == "any" and condition.field:
        return f"{condition.field} met it {tally.meeting} of {tally.count} times" if tally.meeting else None
    mean = tally.total / max(tally.count, 1)
    values = {"count": tally.count, "any": 1, "sum": tally.total, "avg": mean, "max": tally.high, "min": tally.low}
    value = values[condition.aggregate]
    name = f"{condition.aggregate} of {condition.field or 'events'}"
    return f"{name} was {number(value)}" if condition.holds(value) else None


def _tally(events: EventStore, trigger: Trigger, condition: Threshold, start: float, end: float) -> dict[Group, _Tally]:
    tallies: dict[Group, _Tally] = {}
    field = None if condition.aggregate == "count" else condition.field
    for source, group, value in _samples(events, trigger, condition, field, start, end):
        tally = tallies.get(group) or tallies.setdefault(group, _Tally(source))
        tally.count += 1
        if field:
            tally.total += value
            tally.low, tally.high = min(tally.low, value), max(tally.high, value)
            tally.meeting += condition.holds(value)
    return tallies


def _samples(
    events: EventStore, trigger: Trigger, condition: Threshold, field: str | None, start: float, end: float
) -> Iterator[tuple[str, Group, float]]:
    for frame in events.scan(selection_of(trigger), start, end):
        size, entities = len(frame), frame.entities()
        names = [name for name in condition.group_by if name != ENTITY]
        columns = [[frame.source] * size if name == WHOLE_SOURCE else frame.label(name) for name in names]
        values: list[float] = frame.number(field).tolist() if field else [1.0] * size
        groups: dict[tuple[object, ...], Group] = {}
        for value, row in zip(values, zip(entities, *columns, strict=True), strict=True):
            if isnan(value):
                continue
            if row not in groups:
                pairs = [Entity(name, str(key)) for name, key in zip(names, row[1:], strict=True) if key is not None]
                groups[row] = _group(row[0], pairs, ENTITY in condition.group_by, frame.source)
            yield frame.source, groups[row], value


def _group(own: Entity, pairs: list[Entity], by_entity: bool, source: str) -> Group:
    """Where `group_by` leaves out the entity, its first label takes that part; with no label, the whole source."""
    entity = own if by_entity or own in pairs else next(iter(pairs), Entity(WHOLE_SOURCE, source))
    return entity, " ".join(str(pair) for pair in pairs if pair != entity)
