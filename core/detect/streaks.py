"""For an entity with too few runs to judge their share: its latest runs have all failed."""

import math
from dataclasses import dataclass

import numpy as np

from ...catalog.durations import DAY, HOUR
from .arrays import Floats
from .shares import SEVERAL
from .timeline import Timeline


@dataclass(frozen=True)
class Tuning:
    unlikely: float = 1.5e-3  # the chance, at the entity's usual share of failures, that makes a streak a signal
    assumed_failures: float = 0.5  # that share starts from this many failures...
    assumed_runs: float = 5  # ...in this many runs
    rush: float = 10.0  # the surprise at which the pace of a streak makes it a signal
    strays: float = 3.0  # failures in the same bucket as a success count if they are this many times the successes
    nearly_all: float = 0.7  # runs that failed this often were a streak, which one success ends
    # Scheduled runs have nobody watching, so less is enough.
    unlikely_if_scheduled: float = 2e-2
    strays_if_scheduled: float = 0.5
    always_enough: int = 6
    seldom: float = 12 * HOUR  # with runs this far apart, one failure is enough
    stands_for: float = 2 * DAY  # a failed run is a signal for this long, unless another run succeeds


TUNING = Tuning()


def failing_streak(
    timeline: Timeline, failed: Floats, finished: Floats, stuck: Floats, strictness: float, *, scheduled: bool
) -> int | None:
    """The first bucket of the failures since the last success, unless chance explains them."""
    passed = finished - failed
    first = int(np.flatnonzero(passed)[-1]) if passed.any() else 0
    # The order of runs within a bucket is not known.
    strays = TUNING.strays_if_scheduled if scheduled else TUNING.strays
    if passed[first] and failed[first] < max(SEVERAL, strays * passed[first]):
        first += 1
    if not len(failing := first + np.flatnonzero(failed[first:])):
        return None
    first, streak, last = int(failing[0]), failed[failing].sum(), timeline.ends[failing[-1]]
    before, oldest = failed[:first].sum() + TUNING.assumed_failures, (finished > 0).argmax()
    chance = (before / (finished[:first].sum() + TUNING.assumed_runs)) ** (streak / strictness)
    if scheduled:
        pause = (last - timeline.ends[oldest]) / max(finished.sum() - 1, 1)
        one_is_enough = not passed.any() or pause >= TUNING.seldom or stuck[first:].any()
        is_unlikely = streak >= TUNING.always_enough or (streak > 1 and chance <= TUNING.unlikely_if_scheduled)
        return first if (one_is_enough or is_unlikely) and timeline.end - last < TUNING.stands_for else None
    # Failures minutes apart, where they usually come hours apart, are a run that is being retried in vain.
    expected = before / max(timeline.starts[first] - timeline.starts[oldest], 1) * (last - timeline.starts[first])
    is_rush = streak > expected and streak * math.log(streak / expected) - streak + expected >= TUNING.rush * strictness
    return first if streak >= SEVERAL and (chance <= TUNING.unlikely or is_rush) else None


def has_succeeded_since(failed: Floats, finished: Floats, first: int) -> bool:
    """Whether run after run failed from the bucket `first` on, and the latest ones then passed."""
    after = int(np.flatnonzero(failed)[-1]) + 1
    return bool(finished[after:].any() and failed[first:after].sum() >= TUNING.nearly_all * finished[first:after].sum())
