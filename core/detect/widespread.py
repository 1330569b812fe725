"""Failures that are too few in each entity to stand out, but too many across a source."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..model.signal import Signal
from .arrays import Floats
from .detector import Counts, Track, Watch
from .detectors.failure_rate import KIND, Channel, failures
from .timeline import HOUR

_LEAST_ENTITIES = 5


def widespread(watch: Watch, channel: Channel, source: Track, explained: Iterable[Signal]) -> list[Signal]:
    """Leaves out the entities that have a signal of their own."""
    timeline, counts = watch.timeline, channel.counts
    flagged = {signal.entity for signal in explained}
    ongoing = watch.ongoing(KIND, source)
    if not ongoing and np.count_nonzero(counts.hits[:, timeline.last(HOUR) :].any(axis=1)) < _LEAST_ENTITIES:
        return []
    rest = np.array([track.entity not in flagged for track in counts.tracks])
    hits, among = (rows.sum(axis=0, where=rest[:, None], keepdims=True) for rows in (counts.hits, counts.among))

    def carried(first: int) -> Floats:
        return counts.hits[:, first:].sum(axis=1) * rest

    def name(_: int, first: int) -> str:
        return channel.name(int(carried(first).argmax()), first)

    found: list[Signal] = []
    for signal in failures(watch, replace(channel, counts=Counts([source], hits, among), name=name, runs=None)):
        each = carried(timeline.bucket(signal.since))
        if each.max() <= each.sum() / _LEAST_ENTITIES:
            found.append(replace(signal, text=f"{signal.text}, spread over {np.count_nonzero(each):,} entities"))
    return found
