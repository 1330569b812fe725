"""Series as the detectors read them: one row for each series, and one column for each bucket of a timeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..model.series import Series
from ..model.signal import SignalKey
from .arrays import Floats, ratio, steps
from .metric_kinds import MetricKind


@dataclass(frozen=True)
class Counts:
    """`hits` counts some events, such as failures, and `among` counts the events that could have been such."""

    keys: Sequence[SignalKey]
    hits: Floats
    among: Floats

    @cached_property
    def row_of(self) -> dict[SignalKey, int]:
        return {key: row for row, key in enumerate(self.keys)}


@dataclass(frozen=True, slots=True)
class Readings:
    """Measurements. Where a bucket has none, its total is 0 and its low and high are NaN."""

    keys: Sequence[SignalKey]
    series: Sequence[Series]
    kinds: Sequence[MetricKind]
    count: Floats
    total: Floats
    low: Floats
    high: Floats

    def means(self) -> Floats:
        return ratio(self.total, self.count)

    def increases(self) -> Floats:
        """What a running total gained in each bucket. A total that falls belongs to a new process, and gains none."""
        rises = steps(self.high)
        return np.nan_to_num(np.where(np.isnan(rises), self.high - self.low, rises)).clip(0)
