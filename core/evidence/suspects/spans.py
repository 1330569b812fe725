"""Reads the spans of a window and those before it, and links each to its parent."""

import math

import numpy as np

from ...store.events.columns import Floats, Ints, codes_in
from ...store.events.frame import Frame
from ...store.events.store import EventStore
from ...store.query.selection import Selection
from .calls import Spans

DURATION = "duration_ms"
MOST_SPANS = 100_000
"""The newest this many of the window are read, and as many from before it."""


def read_spans(events: EventStore, selection: Selection, by: str, edges: list[float]) -> Spans | None:
    """`edges` bound the windows; the last of these is the one being judged."""
    names: dict[str | None, int] = {}
    start, end = edges[-2:]
    parts, whole_from = _newest(events, selection, by, start, end, names)
    if not parts:
        return None
    earlier, earliest = _newest(events, selection, by, edges[0], start, names)
    times, durations, service, operation, own_id, parent_id, failed, is_client = map(
        np.concatenate, zip(*parts, *earlier, strict=True)
    )
    # A request that was read in part, or that had not ended, would seem to have skipped calls.
    finish = times + durations / 1000
    whole = np.where(
        times >= start, times >= whole_from, (times >= earliest) & ((finish < start) | (whole_from <= start))
    )
    kept = np.flatnonzero(whole & (finish <= end))
    if not len(kept):
        return None
    return Spans(
        names=[name or "" for name in names],
        service=service[kept],
        operation=operation[kept],
        parent=_rows_of(parent_id[kept], own_id[kept]),
        start=times[kept],
        duration_ms=durations[kept],
        failed=failed[kept] > 0,
        is_client=is_client[kept] > 0,
        window=(np.searchsorted(edges, times[kept], "right") - 1).clip(0, len(edges) - 2),
        windows=len(edges) - 1,
    )


def _newest(
    events: EventStore, selection: Selection, by: str, start: float, end: float, names: dict[str | None, int]
) -> tuple[list[tuple[Floats | Ints, ...]], float]:
    """Columns frame by frame, and the time from which no span is missing."""
    parts: list[tuple[Floats | Ints, ...]] = []
    count = 0
    for frame in events.scan(selection, start, end, newest_first=True):
        if count >= MOST_SPANS:
            return parts, float(frame.times[-1])
        if spans := frame.take(np.isfinite(frame.number(DURATION)) & (frame.coded(by).codes > 0)):
            parts.append(_columns(spans, by, names))
            count += len(spans)
    return parts, -math.inf


def _columns(frame: Frame, by: str, names: dict[str | None, int]) -> tuple[Floats | Ints, ...]:
    def named(label: str) -> Ints:
        column = frame.coded(label)
        return codes_in(names, column.values)[column.codes]

    def holds(label: str, value: str) -> Ints:
        column = frame.coded(label)
        return np.array([one == value for one in column.values], np.int8)[column.codes]

    def hashed(detail: str) -> Ints:
        return np.fromiter(map(hash, zip(traces, frame.detail(detail), strict=True)), np.int64, len(frame))

    traces = frame.detail("trace_id")
    ids, states = (hashed("span_id"), hashed("parent_id")), (holds("status", "error"), holds("kind", "client"))
    return frame.times, frame.number(DURATION), named(by), named("operation"), *ids, *states


def _rows_of(wanted: Ints, ids: Ints) -> Ints:
    order = ids.argsort()
    rows = order[ids[order].searchsorted(wanted).clip(0, len(ids) - 1)]
    return np.where((ids[rows] == wanted) & (wanted != ids), rows, -1)
