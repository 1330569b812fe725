"""The basic signal: a count that grew several times over since the window before."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ..text.inert import one_line
from .arrays import Floats
from .signal import Entity, Signal
from .tracks import Track

KIND = "surge"
_WIDESPREAD = 3
"""A value that surges in this many entities, and in its source as a whole, is one signal about the source."""


def surges(
    tracks: Sequence[Track], counts: Floats, start: float, min_ratio: float, min_increase: int
) -> Iterator[Signal]:
    """`counts` has the window before and this one. A track's subject is `label=value`, or empty for all its events."""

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
            source, subject = names[value]
            found[Track(Entity("source", source), source, subject)] = totals[value]
            del carriers[value]
    found |= {tracks[row]: counts[row] for rows in carriers.values() for row in rows}

    for track, (before, now) in found.items():
        whole = found.get(track._replace(subject=""))
        # More of everything says nothing new about each value.
        if track.subject and whole is not None and now * whole[0] <= min_ratio * before * whole[1]:
            continue
        what = one_line(track.subject, 80) or "events"
        change = (
            f"{now / before:.1f}x the {before:,.0f} of the window before" if before else "none in the window before"
        )
        severity = min(0.2 * math.log2(1 + now / max(before, min_increase / min_ratio)), 0.99)
        yield track.signal(KIND, f"{what}: {now:,.0f}, {change}", severity, start, None, alarming=False)
