"""A crash loop: crashes, start-ups or a restart counter that keep coming."""

from collections.abc import Iterator

import numpy as np

from ...model.signal import Signal
from ...text.escaping import one_line
from ...text.format import clock, counted, number
from ..detector import SEVERAL, Counts, Watch
from ..shares import on_other_days
from ..timeline import HOUR, MINUTE

KIND = "crash_loop"
_SPAN = 30 * MINUTE
_PATIENCE = 15 * MINUTE
"""Kubernetes waits at most five minutes between restarts."""
_SEVERITY = 6.0


def crash_loops(watch: Watch, crashes: Counts, *, spread: int = 1, declared: bool = False) -> Iterator[Signal]:
    """Each row counts one sign of a restart; `spread` is how many of the latest buckets must show it.

    `declared` trusts a single `CrashLoopBackOff`, which Kubernetes reports only once it has seen a loop.
    """
    timeline, hits = watch.timeline, crashes.hits
    first = timeline.last(_SPAN)
    since = watch.since(KIND, crashes.tracks)
    lately = hits[:, first:].sum(axis=1)
    repeated = (lately >= max(2, SEVERAL * watch.strictness)) & ((hits[:, first:] > 0).sum(axis=1) >= spread)
    repeated |= np.array([declared and t.subject.endswith("=CrashLoopBackOff") for t in crashes.tracks], np.bool_)
    repeated &= hits[:, timeline.window :].any(axis=1)
    going = hits[:, timeline.last(_PATIENCE) :].any(axis=1)
    for row in np.flatnonzero(going & (repeated | np.isfinite(since))).tolist():
        track = crashes.tracks[row]
        began = min(float(since[row]), float(timeline.starts[first + (hits[row, first:] > 0).argmax()]))
        known = np.maximum.accumulate(crashes.among[row] > 0) & (timeline.ends <= began)
        seconds = timeline.widths[known].sum()
        # Capping each bucket keeps one earlier loop from passing for a habit.
        usual = np.minimum(hits[row], max(np.median(hits[row, known]) if seconds else 0, 1) * 3)[known].sum()
        usual /= max(seconds, 1)
        expected = usual * timeline.widths[first:].sum() + on_other_days(timeline, hits[row], known)[-1] / 2
        # Plain start-ups are normal for some programs, so they need a history in which they were not.
        unusual = lately[row] > 3 * expected + 3 * np.sqrt(expected) and (spread == 1 or seconds >= _SPAN)
        if unusual or np.isfinite(since[row]):
            total = hits[row, timeline.bucket(began) :].sum()
            text = (
                f"keeps restarting: {one_line(track.subject, 100)} {counted(int(total), 'time')} since {clock(began)}"
            )
            text += f", usually {number(usual * HOUR)} an hour" if seconds else ""
            chart = timeline.chart("restarts an hour", hits[row] / timeline.widths * HOUR, began, 0, usual * HOUR)
            yield track.signal(KIND, text, _SEVERITY, began, chart)
