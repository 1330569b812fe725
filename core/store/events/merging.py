"""Which stored pieces to rewrite together with new ones. Chunks and rollup segments follow the same rule.

Pieces written together are a run, and do not overlap in time. A run joins the merge only if it is not much heavier
than what is being merged. So however shuffled events come, few runs cover any one moment and few are rewritten.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from .columns import Ints

HEAVIEST_MERGE = 200_000


def worth_merging(pieces: Iterable[Sequence[int]], weight: int, cheap: int) -> list[int]:
    """`pieces` are (id, run, weight), and `weight` is that of the new data. Any run up to `cheap` is taken."""
    ids: dict[int, list[int]] = defaultdict(list)
    weights: dict[int, int] = defaultdict(int)
    for piece, run, piece_weight in pieces:
        ids[run].append(piece)
        weights[run] += piece_weight
    chosen: list[int] = []
    for run in sorted(weights, key=weights.__getitem__):
        if weights[run] > max(cheap, 2 * weight) or weight + weights[run] > HEAVIEST_MERGE:
            break
        chosen += ids[run]
        weight += weights[run]
    return chosen


def even_cuts(weights: Ints, most: int) -> list[int]:
    """Where to cut so that pieces weigh the same, and about `most` at most. Includes both ends."""
    before = np.cumsum(weights) - weights
    total = int(weights.sum())
    pieces = -(-total // most)
    return sorted({*np.searchsorted(before, np.arange(pieces) * total / pieces).tolist(), len(weights)})
