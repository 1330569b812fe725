"""What is wrong with one entity, since when, and whether it is over."""

from collections.abc import Sequence
from functools import cached_property

from ...catalog.durations import MINUTE
from ..evidence.scope import Scope
from ..model.entity import Entity
from ..model.event import Event
from ..model.signal import Signal
from ..store.query.selection import Selection
from .failures import LEAD, Episode, Record
from .levels import Level, latest_reading, levels_of

MEASURED = ("filling", "range")
_NOT_FAILURES = (*MEASURED, "silence", "drop", "unreachable")


class Inquiry:
    """`signals` are worst first. Without any, whatever is unusual from `start` on is the symptom."""

    def __init__(self, scope: Scope, entity: Entity, signals: Sequence[Signal], start: float, now: float) -> None:
        self.scope, self.entity, self.signals, self.now = scope, entity, signals, now
        self.start = start
        self.selection = scope.of_entity(entity)
        self._since = min((signal.since for signal in signals), default=start)
        self.records = {
            source: Record(scope, Selection((source,), self.selection.filters), self._since, now)
            for source in self.selection.sources
        }
        self._alarmed = [signal.source for signal in signals if signal.kind not in _NOT_FAILURES]
        found = (record.episode(is_symptom=source in self._alarmed) for source, record in self.records.items())
        self.episodes = {episode.source: episode for episode in found if episode}

    @cached_property
    def levels(self) -> list[Level]:
        return list(levels_of(self.scope, self.selection, self._since, self.now))

    @cached_property
    def symptom(self) -> Episode | None:
        """The failures that the alarm is about."""
        if self.signals and self.signals[0].source in self._alarmed:
            return self.episodes.get(self.signals[0].source)
        if self.signals and self.signals[0].source in self.records:
            return None
        return max(self.episodes.values(), key=lambda episode: episode.count, default=None)

    @cached_property
    def gauge(self) -> Level | None:
        """The measurement that the alarm is about."""
        if self.signals and self.signals[0].kind in MEASURED:
            return self._level_of(self.signals[0])
        if self.symptom or any(signal.kind in _NOT_FAILURES for signal in self.signals):
            return None
        moved = [level for level in self.levels if level.move and level.move * level.gauge.worse >= 0]
        return max(moved, key=lambda level: (level.is_strained, abs(level.move / (level.usual or 1))), default=None)

    @property
    def filling(self) -> Level | None:
        """That measurement, if it is one that runs out."""
        is_growing = self.gauge and (self.gauge.move or self.signals[0].kind == "filling")
        return self.gauge if self.gauge and self.gauge.gauge.limit is not None and is_growing else None

    @cached_property
    def last_words(self) -> Event | None:
        """Of an entity that fell silent."""
        if self.signals and self.signals[0].kind == "silence" and (record := self.records.get(self.signals[0].source)):
            before = int(record.times.searchsorted(self.signals[0].since))
            return record.event(before - 1) if before else None
        return None

    @cached_property
    def onset(self) -> float:
        if self.symptom and self.symptom.is_whole:
            return self.symptom.first.at
        if self.last_words:
            return self.last_words.at
        return (self.gauge and self.gauge.began) or (self.signals[0].since if self.signals else self._since)

    def reading_of(self, level: Level) -> Event | None:
        return latest_reading(self.scope, self.selection, level)

    @cached_property
    def is_over(self) -> bool:
        """Only on evidence of health. An absence of events is none."""
        if any(not episode.recovery and episode.count > 2 for episode in self.episodes.values()):
            return False
        if own := [signal for signal in self.signals if signal.source in self.records]:
            return all(map(self._has_ended, own))
        return bool(self.symptom and self.symptom.recovery) and not any(level.is_strained for level in self.levels)

    def _has_ended(self, signal: Signal) -> bool:
        if signal.kind in MEASURED:
            level = self._level_of(signal)
            return level is not None and level.has_recovered(signal, self.now)
        if signal.kind == "silence":
            times = self.records[signal.source].times
            return bool((times >= max(signal.since + 5 * MINUTE, self.now - LEAD)).sum() >= 2)
        episode = self.episodes.get(signal.source)
        return signal.kind not in _NOT_FAILURES and episode is not None and episode.recovery is not None

    def _level_of(self, signal: Signal) -> Level | None:
        return next(
            (one for one in self.levels if (one.series.source, one.subject) == (signal.source, signal.subject)), None
        )
