"""One entity's measurements: where each stands, and when it began to move."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...catalog.durations import DAY, HOUR, MINUTE
from ..detect.arrays import Floats, ratio
from ..detect.metric_kinds import Gauge
from ..evidence.scope import Scope
from ..evidence.suspects.spans import DURATION
from ..model.event import Event
from ..model.series import Series
from ..model.signal import Signal
from ..store.query.grid import CROWDED
from ..store.query.selection import Selection
from ..text.escaping import one_line
from ..text.format import clock, number, span

_LOOK_BACK = 3 * HOUR
_BUCKETS = 240
_NEAR_LIMIT = 0.9
_SETTLED_FOR = 10 * MINUTE
_CLEAR_MOVE = 6
"""In typical steps from one reading to the next."""
_TREND_OVER = HOUR


@dataclass(frozen=True, slots=True)
class Level:
    series: Series
    subject: str
    gauge: Gauge
    times: Floats
    """The end of each bucket that has a reading."""
    values: Floats

    @property
    def usual(self) -> float:
        return float(np.median(self.values[: max(len(self.values) // 4, 1)]))

    @property
    def move(self) -> float:
        """From its usual level to its latest; 0 where that is within its noise."""
        move = float(self.values[-1]) - self.usual
        noise = float(np.median(abs(np.diff(self.values)))) if len(self.values) > 3 else np.inf
        return move if abs(move) > max(_CLEAR_MOVE * noise, self.gauge.least_change * abs(self.usual)) else 0

    @property
    def began(self) -> float | None:
        """The last time that it stood at its usual level."""
        if not (move := self.move):
            return None
        return float(self.times[np.flatnonzero((self.values - self.usual) / move <= 0.05)[-1]])

    @property
    def is_strained(self) -> bool:
        ceiling = self.gauge.limit or self.gauge.full_scale
        return bool(ceiling and self.gauge.worse > 0 and self.move > 0 and self.values[-1] >= _NEAR_LIMIT * ceiling)

    def describe(self) -> str:
        unit, began = "%" if self.gauge.full_scale == 100 else "", self.began
        text = f"{one_line(self.subject, 100)} is at {number(self.values[-1])}{unit}"
        if began is None:
            return text
        text += f", {'up' if self.move > 0 else 'down'} from {number(self.usual)}{unit} at {clock(began)}"
        if (left := self._seconds_left(began)) is not None:
            text += f": about {span(left)} until {number(self.gauge.limit or 0)}{unit}"
        return text

    def has_recovered(self, signal: Signal, now: float) -> bool:
        """Fresh readings must show it; a measurement that is no longer reported has not recovered."""
        chart, latest = (
            signal.chart,
            self.values[min(self.times.searchsorted(now - _SETTLED_FOR), len(self.times) - 2) :],
        )
        pause = np.median(np.diff(self.times)) if len(self.times) > 1 else 0
        if len(latest) < 2 or now - self.times[-1] > max(_SETTLED_FOR, 2 * pause):
            return False
        if (limit := self.gauge.limit) is not None:
            # Space was freed: there is twice the room that there was at the worst, and more than a sliver.
            room = (limit - self.values) * self.gauge.worse
            worst = room[self.times >= signal.since].min(initial=np.inf)
            return bool(
                room[-1] >= max(2 * worst, worst + 0.1 * (limit or room.max())) or room[-1] > worst + limit / 4 > 0
            )
        if chart is None or chart.usual_low is None or chart.usual_high is None:
            return False
        return bool(((latest >= chart.usual_low) & (latest <= chart.usual_high)).all())

    def _seconds_left(self, began: float) -> float | None:
        recent = self.times >= max(began, self.times[-1] - _TREND_OVER)
        times, values = self.times[recent], self.values[recent]
        if self.gauge.limit is None or len(times) < 4:
            return None
        # The slower half sets the pace, so that one step is no trend.
        middle = len(times) // 2
        paces = np.diff(values[[0, middle, -1]]) / np.diff(times[[0, middle, -1]]) * self.gauge.worse
        room = (self.gauge.limit - values[-1]) * self.gauge.worse
        return float(room / paces.mean()) if room > 0 and paces.min() > paces.max() / 4 > 0 else None


def levels_of(scope: Scope, selection: Selection, since: float, now: float) -> Iterator[Level]:
    start = max(since, now - 2 * DAY) - _LOOK_BACK
    step = -((start - now) // (_BUCKETS * MINUTE)) * MINUTE
    edges = np.append(np.arange(start // MINUTE * MINUTE, now, step), now)
    grid = scope.events.grid(selection, edges.tolist(), ["number"])
    for series, counts, means in zip(grid.series, grid.count, ratio(grid.total, grid.count), strict=True):
        if series.value != CROWDED and not (series.name == DURATION and series.source in scope.traced_sources):
            yield Level(series, *scope.measurement(series.name, series.value), edges[1:][counts > 0], means[counts > 0])


def latest_reading(scope: Scope, selection: Selection, level: Level) -> Event | None:
    pairs = [pair.partition("=")[::2] for pair in level.series.value.split(",") if pair]
    end = float(level.times[-1])
    own = Selection((level.series.source,), selection.filters)
    for frame in scope.events.scan(own, end - HOUR, end, newest_first=True):
        rows = np.isfinite(frame.number(level.series.name))
        for name, value in pairs:
            rows &= np.array([one == value for one in frame.coded(name).values])[frame.coded(name).codes]
        if rows.any():
            return frame.event(int(np.flatnonzero(rows)[-1]))
    return None
