"""Clues from measurements: how far each has moved, against how far it and its peers usually do."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...detect.arrays import TINY, Floats, highest, quantile
from ...text.format import number
from .ranking import FAINT, Clue

_LINEAR_BELOW = 0.1
"""Moves are ratios, except below this share of the usual level, where a ratio to nearly nothing would be noise."""
_LINEAR_NEAR_LIMIT = 0.05
_LEAST_VARIATION = 0.01
_LARGEST = 1e100


def level_clues(keys: Sequence[str], subject: str, means: Floats, first: int, limit: float | None) -> Iterator[Clue]:
    """One measurement, with a row for each entity that has it. The window is the buckets from `first` on."""
    means = means.clip(-_LARGEST, _LARGEST)
    known = np.isfinite(means[:, :first]).sum(axis=1)
    usual = quantile(means[:, :first], 0.5)
    if not known.any():
        return
    unit = np.nan_to_num(abs(usual))
    unit[unit < TINY] = max(float(unit.mean()), float(np.nanmean(abs(means[:, :first]))), TINY)
    scaled = np.arcsinh(means / (unit[:, None] * _LINEAR_BELOW))
    if limit:
        # The room left shrinks by a ratio too: 90% to 99% is as big a move as 1% to 10%.
        scaled -= np.arcsinh((limit - means).clip(0) / (limit * _LINEAR_NEAR_LIMIT))
    moves = scaled - quantile(scaled[:, :first], 0.5)[:, None]

    # Among many entities one is always far out, so the furthest of an ordinary bucket sets half of the bar.
    earlier = abs(moves[:, :first])
    furthest = quantile(highest(earlier.T)[None], 0.5)
    variation = (quantile(earlier, 0.5) + furthest) / 2 + _LEAST_VARIATION + 1 / known.clip(1)
    held = _held(moves[:, first:])
    strengths = np.nan_to_num(abs(held) / variation)
    for row in np.flatnonzero(strengths >= FAINT).tolist():
        level = means[row, first + np.nanargmin(abs(moves[row, first:] - held[row]))]
        reason = f"{subject} {'rose' if held[row] > 0 else 'fell'} to {number(level)}, usually {number(usual[row])}"
        yield Clue(keys[row], subject, float(strengths[row]), reason)


def _held(moves: Floats) -> Floats:
    """Each row's largest move that two of three readings in a row reached; half of a lone reading's."""
    missing = np.isnan(moves)
    packed = np.take_along_axis(np.nan_to_num(moves), np.argsort(missing, axis=1, kind="stable"), axis=1)
    triples = np.lib.stride_tricks.sliding_window_view(np.pad(packed, ((0, 0), (0, 2))), 3, axis=1)
    medians = np.sort(triples, axis=2)[:, :, 1]
    largest = medians[np.arange(len(moves)), abs(medians).argmax(axis=1)]
    return np.where((~missing).sum(axis=1) == 1, packed[:, 0] / 2, largest)
