"""Alerts that another system raised: it has judged already, so one that has not resolved is a signal."""

import math
from collections.abc import Iterator

import numpy as np

from ...model.signal import Signal
from ...text.format import clock, counted
from ..arrays import tails
from ..detector import Counts, Watch
from ..timeline import DAY

KIND = "alert"


def firing(watch: Watch, alerts: Counts) -> Iterator[Signal]:
    """Each row has the alerts that fired, among those that fired or resolved. One may never say so; a day ends it."""
    timeline = watch.timeline
    first = timeline.bucket(timeline.end - DAY)
    change = (2 * alerts.hits - alerts.among)[:, first:]
    unresolved = tails(change)
    for row in np.flatnonzero(unresolved.max(axis=1) > 0).tolist():
        began = len(timeline) - 1 - int(unresolved[row, ::-1].argmax())
        count, since = int(unresolved[row].max()), float(timeline.starts[began])
        course = np.concatenate([np.zeros(began), change[row, began - first :].cumsum()])
        chart = timeline.chart("alerts firing", course, since, 0, 0)
        text = f"{counted(count, 'alert')} firing since {clock(since)}"
        yield alerts.tracks[row].signal(KIND, text, min(4 * math.sqrt(count), 10), since, chart)
