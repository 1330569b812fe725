"""What the detectors are given: rows of buckets on one timeline, and what each row is about."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..model.entity import Entity
from ..model.signal import Chart, Signal
from .arrays import Floats, steps
from .timeline import Timeline

CERTAIN = 14.0
"""The surprise that makes a signal: about one chance in a million."""
SEVERAL = 3
"""Fewer failures, crashes or lines than this are routine, however rare."""


class Track(NamedTuple):
    entity: Entity
    source: str
    subject: str = ""

    def signal(
        self,
        kind: str,
        text: str,
        severity: float,
        since: float,
        chart: Chart | None,
        *,
        alarming: bool = True,
        rate: float = 0.0,
    ) -> Signal:
        return Signal(
            self.entity, kind, self.subject, self.source, text, round(severity, 2), since, alarming, chart, rate
        )


@dataclass(frozen=True, slots=True)
class Counts:
    """Some of an entity's events, among the events that could have been such."""

    tracks: Sequence[Track]
    hits: Floats
    among: Floats


@dataclass(frozen=True, slots=True)
class Readings:
    """Measurements. Where a bucket has none, its total is 0 and its low and high are NaN."""

    tracks: Sequence[Track]
    count: Floats
    total: Floats
    low: Floats
    high: Floats

    def increases(self) -> Floats:
        """Of running totals, what was added in each bucket. A total that falls belongs to a new process."""
        rises = steps(self.high)
        return np.nan_to_num(np.where(np.isnan(rises), self.high - self.low, rises)).clip(0)


class Watch:
    """One window to judge, with the signals of the window before it."""

    def __init__(self, timeline: Timeline, ongoing: Iterable[Signal], strictness: float) -> None:
        self.timeline = timeline
        self.strictness = strictness
        """Scales how far from its history an entity must be; 1 is normal."""
        self._ongoing: dict[str, dict[Track, Signal]] = {}
        for signal in ongoing:
            self._ongoing.setdefault(signal.kind, {})[Track(signal.entity, signal.source, signal.subject)] = signal

    def ongoing(self, kind: str, track: Track) -> Signal | None:
        return self._ongoing.get(kind, {}).get(track)

    def tracks(self, kind: str) -> Iterable[Track]:
        """Those with an ongoing signal of this kind."""
        return self._ongoing.get(kind, {}).keys()

    def since(self, kind: str, tracks: Sequence[Track]) -> Floats:
        """When each track's ongoing signal began; infinity where it has none."""
        if not (signals := self._ongoing.get(kind)):
            return np.full(len(tracks), np.inf)
        return np.array([signals[track].since if track in signals else np.inf for track in tracks])
