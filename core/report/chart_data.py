"""A signal's chart. A detector stores its own; a threshold's is drawn from the events, only when someone looks."""

from functools import reduce
from itertools import starmap

import numpy as np

from ...catalog.durations import HOUR, format_duration
from ...catalog.triggers import Threshold, Trigger
from ..detect.detectors.threshold import THRESHOLD
from ..model.entity import Entity
from ..model.signal import Chart, Signal
from ..rules.project import Project
from ..store.query.selection import Selection, narrowed_to, selection_of

MOST_WINDOWS, FEWEST_WINDOWS, REACH = 24, 3, 6 * HOUR


def chart_of(project: Project, trigger_name: str, signal: Signal) -> Chart | None:
    trigger = next((each for each in project.catalog.triggers if each.name == trigger_name), None)
    if signal.kind != THRESHOLD or trigger is None or not isinstance(condition := trigger.condition, Threshold):
        return signal.chart
    windows = int(np.clip(REACH // condition.window, FEWEST_WINDOWS, MOST_WINDOWS))
    edges = [signal.since + condition.window * step for step in range(1 - windows, 2)]
    name, values = _aggregated(project, _own_events(trigger, signal), condition, edges)
    if all(value is None for value in values):
        return None  # they have expired
    usual = [value for value in values[:-1] if value is not None and not condition.holds(value)]
    title = f"{name} per {format_duration(condition.window)}"
    return Chart(title, edges[:-1], values, min(usual, default=None), max(usual, default=None))


def _own_events(trigger: Trigger, signal: Signal) -> Selection:
    return reduce(narrowed_to, (signal.entity, *starmap(Entity, signal.labels.items())), selection_of(trigger))


def _aggregated(
    project: Project, selection: Selection, condition: Threshold, edges: list[float]
) -> tuple[str, list[float | None]]:
    """Windows before the entity's first event have no value."""
    field, size = None if condition.aggregate == "count" else condition.field, len(edges) - 1
    count, total, low, high = np.zeros(size), np.zeros(size), np.full(size, np.nan), np.full(size, np.nan)
    for frame in project.events.scan(selection, edges[0], edges[-1]):
        numbers = frame.number(field) if field else np.ones(len(frame))
        known = ~np.isnan(numbers)
        windows = np.searchsorted(edges, frame.times[known], side="right") - 1
        np.add.at(count, windows, 1)
        for fold, into in ((np.add, total), (np.fmin, low), (np.fmax, high)):
            fold.at(into, windows, numbers[known])
    aggregate = condition.aggregate if field else "count"
    if aggregate == "any":
        aggregate = "min" if condition.predicate.strip().startswith("<") else "max"
    values = {"count": count, "sum": total, "avg": total / np.maximum(count, 1), "min": low, "max": high}[aggregate]
    shown = count.cumsum() > 0 if aggregate in ("count", "sum") else count > 0
    return f"{aggregate} of {field or 'events'}", [float(v) if s else None for v, s in zip(values, shown, strict=True)]
