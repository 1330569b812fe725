"""Decides which stored pieces to rewrite together with new ones. Chunks and rollup segments follow the same rule.

Pieces that were written together form a generation (the column `run`), and do not overlap in time. A generation joins a
merge only if it is not much heavier than the rest of the merge. So even when events arrive shuffled, few generations
cover any one moment, and little is rewritten.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from .columns import Ints

HEAVIEST_MERGE = 200_000


def worth_merging(pieces: Iterable[Sequence[int]], weight: int, cheap: int) -> list[int]:
    """Picks pieces, given as (id, generation, weight), to merge with new data. Any up to `cheap` are taken."""
    ids: dict[int, list[int]] = defaultdict(list)
    weights: dict[int, int] = defaultdict(int)
    for piece, generation, piece_weight in pieces:
        ids[generation].append(piece)
        weights[generation] += piece_weight
    chosen: list[int] = []
    for generation in sorted(weights, key=weights.__getitem__):
        if weights[generation] > max(cheap, 2 * weight) or weight + weights[generation] > HEAVIEST_MERGE:
            break
        chosen += ids[generation]
        weight += weights[generation]
    return chosen


def even_cuts(weights: Ints, most: int) -> list[int]:
    """Returns the places, with both ends, that cut rows into pieces of equal weight, each about `most` at most."""
    before = np.cumsum(weights) - weights
    total = int(weights.sum())
    pieces = -(-total // most)
    return sorted({*np.searchsorted(before, np.arange(pieces) * total / pieces).tolist(), len(weights)})
