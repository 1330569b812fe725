"""Too few runs for statistics on shares: the latest ones all failed."""

import math
from dataclasses import dataclass

import numpy as np

from .arrays import Floats
from .detector import SEVERAL, Watch
from .timeline import DAY, HOUR

_UNLIKELY = 1.5e-3
_UNLIKELY_FOR_SCHEDULED = 2e-2
_RUSH = 10.0
"""The surprise, for a Poisson count, at which a streak's pace makes it a signal."""
_SELDOM = 12 * HOUR


@dataclass(frozen=True, slots=True)
class Runs:
    scheduled: bool
    """They run unattended: no one has seen a failure as they would a red build, and it stands until a run succeeds."""
    stuck: Floats | None = None
    """Those of the failures that hang. One is enough, since it will not clear itself."""


def failing_streak(watch: Watch, failed: Floats, finished: Floats, runs: Runs, row: int) -> int | None:
    """The first bucket of the failures since the last success, if chance does not explain them."""
    timeline, passed = watch.timeline, finished - failed
    first = int(np.flatnonzero(passed)[-1]) if passed.any() else 0
    # Order within a bucket is lost. Failures beside a success count where they are too many to be strays.
    if passed[first] and failed[first] < max(SEVERAL, passed[first] / 2 if runs.scheduled else 3 * passed[first]):
        first += 1
    failing = first + np.flatnonzero(failed[first:])
    if not len(failing):
        return None
    first, streak = int(failing[0]), failed[failing].sum()
    last, earlier = timeline.ends[failing[-1]], finished[:first].sum()
    chance = ((failed[:first].sum() + 0.5) / (earlier + 5)) ** (streak / watch.strictness)
    if runs.scheduled:
        pause = (last - timeline.ends[(finished > 0).argmax()]) / max(finished.sum() - 1, 1)
        alone_is_enough = (
            not passed.any() or pause >= _SELDOM or (runs.stuck is not None and runs.stuck[row, first:].any())
        )
        counts = alone_is_enough or (streak >= 2 and chance <= _UNLIKELY_FOR_SCHEDULED) or streak >= 2 * SEVERAL
        return first if counts and timeline.end - last < 2 * DAY else None
    unlikely = chance <= _UNLIKELY or _came_in_a_rush(watch, failed, finished, first, int(failing[-1]))
    return first if streak >= SEVERAL and unlikely else None


def _came_in_a_rush(watch: Watch, failed: Floats, finished: Floats, first: int, last: int) -> bool:
    """Failures minutes apart, as when a run is retried in vain, where they usually come hours apart."""
    timeline = watch.timeline
    known_for = timeline.starts[first] - timeline.starts[(finished > 0).argmax()]
    expected = (failed[:first].sum() + 0.5) / max(known_for, 1) * (timeline.ends[last] - timeline.starts[first])
    streak = max(failed[first:].sum(), expected)
    return bool(streak * math.log(streak / expected) - streak + expected >= _RUSH * watch.strictness)


def has_succeeded_since(failed: Floats, finished: Floats, first: int) -> bool:
    """Run after run failed from the bucket `first` on, and then the latest ones passed."""
    after = int(np.flatnonzero(failed)[-1]) + 1
    return bool(finished[after:].any() and failed[first:after].sum() >= 0.7 * finished[first:after].sum())
