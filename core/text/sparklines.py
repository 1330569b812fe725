"""A row of numbers as one line of text."""

from collections.abc import Sequence
from math import isfinite

BARS = "▁▂▃▄▅▆▇█"


def sparkline(values: Sequence[float | None]) -> str:
    """A character a value, from the lowest to the highest. A gap is a space."""
    known = [value for value in values if value is not None and isfinite(value)]
    low, high = min(known, default=0.0), max(known, default=0.0)

    def bar(value: float | None) -> str:
        if value is None or not isfinite(value):
            return " "
        share = (value / 2 - low / 2) / ((high / 2 - low / 2) or 1)  # halves, since the range may overflow
        return BARS[round(share * (len(BARS) - 1))]

    return "".join(map(bar, values))
