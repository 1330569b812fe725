"""Which of a source's series feed which detector."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from ..model.series import Series
from ..store.query.grid import CROWDED
from ..text import failure_words as failures
from ..text.failure_words import Vocabulary
from .arrays import BLOCK, Floats, Ints
from .detector import Track
from .metric_kinds import Gauge, gauge_named, measurement_names

LINES = ""
"""In place of a label's name: failures that show in the words of a line."""


class Roles:
    """What a label's value or a template means to the detectors."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.of = cache(self._of)

    def matters(self, kind: str, name: str, value: str) -> bool:
        return value != CROWDED and (kind in ("events", "number") or bool(self.of(kind, name, value)))

    def is_plain(self, kind: str, name: str, value: str) -> bool:
        """A template whose words tell of no failure, and that the team has not called harmless."""
        failing = "failing" in self.of(kind, name, value)
        return value != CROWDED and not failing and not self._vocabulary.excuses_line(value)

    def _of(self, kind: str, name: str, value: str) -> frozenset[str]:
        words, is_label = self._vocabulary, kind == "label"
        failing = words.is_failure(name, value) if is_label else words.looks_failing(value)
        excused = words.excuses(name, value)
        holds = {
            "failing": failing,
            "crash": failing and is_label and failures.is_crash(name, value),
            "stuck": failing and is_label and value.lower() == "stuck",
            "start": not excused and failures.is_start(name, value),
            "rollout": failures.is_rollout(value) and (not is_label or failures.is_change(name, value)),
            "refused": not failing and not excused and failures.is_client_error(name, value),
            "result": is_label and failures.tells_result(name) and (failing or not failures.is_unfinished(value)),
        }
        return frozenset(role for role, held in holds.items() if held)


@dataclass
class Group:
    """Rows of the history, each with the index of its entity."""

    rows: list[int] = field(default_factory=list[int])
    owners: list[int] = field(default_factory=list[int])

    @cached_property
    def _layers(self) -> list[tuple[Ints, Ints]]:
        """Split so that no entity comes twice in a layer, which lets each be added in one step."""
        rows, owners = np.array(self.rows, np.intp), np.array(self.owners, np.intp)
        order = owners.argsort(kind="stable")
        depth = np.arange(len(order)) - owners[order].searchsorted(owners[order])
        by_depth = order[depth.argsort(kind="stable")]
        return [(rows[part], owners[part]) for part in np.split(by_depth, np.bincount(depth).cumsum()[:-1])]

    @cached_property
    def by_owner(self) -> Mapping[int, list[int]]:
        rows: dict[int, list[int]] = defaultdict(list)
        for row, owner in zip(self.rows, self.owners, strict=True):
            rows[owner].append(row)
        return rows

    def summed(self, count: Ints, entities: int) -> Floats:
        sums = np.zeros((entities, count.shape[1]), np.float32)
        for rows, owners in self._layers:
            sums[owners] += count[rows]
        return sums


@dataclass
class Measurements:
    rows: list[int] = field(default_factory=list[int])
    tracks: list[Track] = field(default_factory=list[Track])
    gauges: list[Gauge] = field(default_factory=list[Gauge])

    def in_blocks(self) -> Iterator["Measurements"]:
        for first in range(0, len(self.rows), BLOCK):
            block = slice(first, first + BLOCK)
            yield Measurements(self.rows[block], self.tracks[block], self.gauges[block])


class Layout:
    """One source's series, sorted by role."""

    def __init__(
        self,
        source: str,
        series: Sequence[Series],
        numbers: Sequence[Series],
        roles: Roles,
        limits: Mapping[str, float],
    ) -> None:
        self.source, self.series, self.numbers = source, series, numbers
        self.events = Group()
        self.groups: dict[tuple[str, str], Group] = defaultdict(Group)
        """By role and label."""
        self.measured: dict[str, Measurements] = {}
        """By how they are judged: `limit`, `range`, `probe`, or what they are running totals of."""
        known = (one.entity for one in series if one.kind == "events" and one.source == source)
        self.owners = {entity: owner for owner, entity in enumerate(known)}
        for row, one in enumerate(series):
            # In a flood of entities the store may fold an entity's events away and keep another of its series.
            if one.source != source or (owner := self.owners.get(one.entity)) is None:
                continue
            held = () if one.kind == "events" else roles.of(one.kind, one.name, one.value)
            for group in [self.groups[role, one.name] for role in held] or [self.events]:
                group.rows.append(row)
                group.owners.append(owner)
        for row, one in enumerate(numbers):
            if one.source == source and one.entity in self.owners:
                self._add_measurement(row, one, limits)
        self.groups = dict(self.groups)
        self.entities = [Track(entity, source) for entity in self.owners]

    def with_role(self, role: str) -> dict[str, Group]:
        return {label: group for (held, label), group in self.groups.items() if held == role}

    def tracks(self, rows: Iterable[int]) -> list[Track]:
        chosen = (self.series[row] for row in rows)
        return [Track(s.entity, s.source, f"{s.name}={s.value}" if s.name else s.value) for s in chosen]

    def _add_measurement(self, row: int, series: Series, limits: Mapping[str, float]) -> None:
        name, subject = measurement_names(series.name, series.value)
        gauge = gauge_named(name, limits.get(name))
        judged_by = "probe" if gauge.is_probe else gauge.totals or ("range" if gauge.limit is None else "limit")
        kind = self.measured.setdefault(judged_by, Measurements())
        kind.rows.append(row)
        kind.tracks.append(Track(series.entity, series.source, subject))
        kind.gauges.append(gauge)
