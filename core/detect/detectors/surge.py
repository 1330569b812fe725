"""The basic signal: a count that grew several times over since the window before."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from ...model.entity import Entity
from ...model.signal import Signal
from ...text.escaping import one_line
from ..arrays import Floats
from ..detector import Track
from ..timeline import DAY, HOUR

KIND = "surge"
_WIDESPREAD = 3
"""A value that surges in this many entities, and in its source as a whole, is one signal about the source."""
_LOOKS_BACK, _ROUTINE = 3, 2
"""A count is routine if it came at this time in so many of the last hours, or of the last days."""

Read = Callable[[list[float]], tuple[Sequence[Track], Floats]]
"""The counts between some edges. A track's subject is `label=value`, or empty for all its events."""


def surges(read: Read, start: float, end: float, min_ratio: float, min_increase: int) -> Iterator[Signal]:
    tracks, counts = read([2 * start - end, start, end])

    def grew(pairs: Floats) -> list[int]:
        before, now = pairs.T
        return np.flatnonzero((now >= min_ratio * before) & (now - before >= min_increase)).tolist()

    values: dict[tuple[str, str], int] = {}
    value_of = np.array([values.setdefault((track.source, track.subject), len(values)) for track in tracks], np.intp)
    totals = np.stack([np.bincount(value_of, column, len(values)) for column in counts.T], axis=1).astype(float)
    carriers: dict[int, list[int]] = defaultdict(list)
    for row in grew(counts):
        carriers[int(value_of[row])].append(row)

    found: dict[Track, Floats] = {}
    names = list(values)
    for value in grew(totals):
        if not 0 < len(carriers[value]) < _WIDESPREAD:
            found[_of_source(*names[value])] = totals[value]
            del carriers[value]
    found |= {tracks[row]: counts[row] for rows in carriers.values() for row in rows}

    routine = _routine(read, {track: pair[1] for track, pair in found.items()}, start, end)
    for track, (before, now) in found.items():
        if track in routine:
            continue
        whole = found.get(track._replace(subject=""))
        # More of everything says nothing new about each value.
        if track.subject and whole is not None and now * whole[0] <= min_ratio * before * whole[1]:
            continue
        what = one_line(track.subject, 80) or "events"
        change = (
            f"{now / before:.1f}x the {before:,.0f} of the window before" if before else "none in the window before"
        )
        severity = min(0.2 * math.log2(1 + now / max(before, min_increase / min_ratio)), 0.99)
        rate = float(now) / (end - start) * 60
        yield track.signal(KIND, f"{what}: {now:,.0f}, {change}", severity, start, None, alarming=False, rate=rate)


def _of_source(source: str, subject: str) -> Track:
    return Track(Entity("source", source), source, subject)


def _routine(read: Read, counts: Mapping[Track, float], start: float, end: float) -> set[Track]:
    """Those that reach half of this count every hour or every day. A job may drift into the next window."""
    routine: set[Track] = set()
    for period in (HOUR, DAY):
        repeats: Counter[Track] = Counter()
        for back in range(1, _LOOKS_BACK + 1):
            edges = [start - back * period + shift * (end - start) for shift in range(-1, 3)]
            if edges[-1] > start or len(routine) == len(counts):
                continue
            then = {track: np.zeros(3) for track in counts}
            for track, row in zip(*read(edges), strict=True):
                for counted in {track, _of_source(track.source, track.subject)} & then.keys():
                    then[counted] += row
            repeats.update(track for track, row in then.items() if 2 * row.max() >= counts[track])
            routine.update(track for track, times in repeats.items() if times >= _ROUTINE)
    return routine
