"""Statistics over the last axis of an array, where NaN is a missing value."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

TINY = 1e-12
BLOCK = 500
"""Rows judged at a time: few enough that the working arrays stay in the processor's cache."""


def ratio(above: Floats | Ints, below: Floats | Ints) -> Floats:
    """NaN where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.nan)


def tails(values: Floats) -> Floats:
    """The sum from each position to the end."""
    return values[..., ::-1].cumsum(axis=-1)[..., ::-1]


def highest(values: Floats) -> Floats:
    return np.fmax.reduce(values, axis=-1, initial=np.nan)


def lowest(values: Floats) -> Floats:
    return np.fmin.reduce(values, axis=-1, initial=np.nan)


def quantile(rows: Floats, share: float) -> Floats:
    """Of each row, rounding down to a value that occurred. Far quicker than `np.nanquantile` on many rows."""
    known = (rows == rows).sum(axis=1)
    return np.sort(rows, axis=1)[np.arange(len(rows)), ((known - 1) * share).astype(np.intp)]


def steps(rows: Floats) -> Floats:
    """Each value less the last known one before it."""
    columns: int = rows.shape[1]
    latest = np.maximum.accumulate(np.where(rows == rows, np.arange(columns), 0), axis=1)
    changes = np.full_like(rows, np.nan)
    changes[:, 1:] = rows[:, 1:] - rows[np.arange(len(rows))[:, None], latest[:, :-1]]
    return changes


def log_likelihood(hits: Floats, trials: Floats, share: Floats, rather_than: Floats) -> Floats:
    """The natural log of how much better one share explains so many hits than another does."""
    share, other = share.clip(TINY, 1 - 1e-3), rather_than.clip(TINY, 1 - 1e-3)
    return hits * np.log(share / other) + (trials - hits) * np.log((1 - share) / (1 - other))


def surprise(hits: Floats, trials: Floats, usual: Floats) -> Floats:
    """Chance gives this many hits, at the usual share, less than once in `exp(surprise)` times."""
    return log_likelihood(hits, trials, np.maximum(hits / np.maximum(trials, TINY), usual), usual)


def odds(share: Floats) -> Floats:
    return share / np.maximum(1 - share, TINY)
