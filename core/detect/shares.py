"""How often an entity usually fails, learnt from a history that holds incidents too."""

import numpy as np

from .arrays import Bools, Floats, highest, odds, quantile, surprise
from .timeline import DAY, HOUR, Timeline

CLEARLY = 3.0
"""The odds of failing must be this many times the usual ones."""
_BURST = 4.0
"""The surprise at which a past bucket is left out of the usual share."""
_HABIT = 4
"""Bursts on this many separate occasions, and at least two a day, are a habit."""


def usual_share(timeline: Timeline, hits: Floats, trials: Floats, past: Bools, prior: float, weight: float) -> Floats:
    """The share of hits in each row's `past` without its bursts, with `weight` more trials at the `prior` share."""
    seconds = np.where(past & (trials > 0), timeline.widths, 0)
    # Starting from the share by time, a burst counts for as long as it lasted, however many events it had.
    usual = (seconds * hits / np.maximum(trials, 1)).sum(axis=1) / np.maximum(seconds.sum(axis=1), 1)
    for _ in range(2):
        calm = past & ~bursts(hits, trials, usual[:, None])
        usual = (hits.sum(axis=1, where=calm) + prior * weight) / (trials.sum(axis=1, where=calm) + weight)
    return usual


def bursts(hits: Floats, trials: Floats, usual: Floats) -> Bools:
    found = hits > np.maximum(trials * (2 * usual / (1 + usual)), 1)
    found[found] = surprise(hits[found], trials[found], np.broadcast_to(usual, hits.shape)[found]) > _BURST
    return found


def clearly_above(share: Floats, usual: Floats, strictness: float) -> Bools:
    return odds(share) >= odds(usual) * (1 + (CLEARLY - 1) * strictness)


def on_other_days(timeline: Timeline, values: Floats, known: Bools) -> Floats:
    """For each bucket of one row, what its time of day reached on most days, or a week ago if that is more."""
    hours = timeline.same_hour
    # A job's start may drift, so the nearer neighbouring hour counts too.
    nearer = hours + np.where(timeline.starts % HOUR < HOUR / 2, -1, 1)
    padded = np.append(np.where(known, values, np.nan)[: timeline.hours], np.nan)
    days = highest(np.stack([padded[np.where(at < 0, -1, at)] for at in (hours, nearer)], axis=-1))
    return np.nan_to_num(np.fmax(quantile(days.T, 0.5), days[-1]))


def habitual_excess(timeline: Timeline, excess: Floats, active: Bools) -> float:
    """The size of an ordinary burst, for one row whose hits come in bursts at any time of day."""
    firsts = np.flatnonzero((excess > 0) & (np.roll(excess, 1) == 0))
    if len(firsts) < max(_HABIT, 2 * timeline.widths[active].sum() / DAY):
        return 0.0
    return float(np.quantile(np.add.reduceat(excess, firsts), 0.75))
