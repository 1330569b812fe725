"""New error messages whose words do not say so: only a label, such as `level=error`, does."""

from collections.abc import Iterator

import numpy as np

from ..model.signal import Signal
from ..store.events.store import EventStore
from ..store.query.selection import Selection
from .arrays import Floats
from .detector import SEVERAL, Counts, Track, Watch
from .detectors import new_error as messages
from .history import History
from .layout import Layout, Roles
from .timeline import FINE, MINUTE, Timeline

_ABSENT = 30 * MINUTE // FINE
"""Buckets without a template, at the start of the last two hours or so, before its week is worth reading."""


class PlainLines:
    """Most templates are plain, too many to hold a week of, so each step narrows them down for a dearer one."""

    def __init__(self, events: EventStore, selection: Selection, roles: Roles) -> None:
        self._events, self._selection, self._roles = events, selection, roles
        self._lately = History(events, selection, ("template",), roles.is_plain)

    def new_errors(self, watch: Watch, layout: Layout, failed: Floats, among: Floats) -> Iterator[Signal]:
        """`failed` has each entity's labelled failures, and `among` has all its events."""
        timeline, failed = watch.timeline, failed[:, watch.timeline.hours :]
        if failed.sum(axis=1).max() < SEVERAL or not (wanted := self._candidates(watch, layout, failed)):
            return
        templates = {track.subject for track in wanted}
        week = self._events.grid(
            self._selection, timeline.edges.tolist(), ("template",), lambda _kind, _name, value: value in templates
        )
        tracks = [Track(series.entity, series.source, series.value) for series in week.series]
        rows = [row for row, track in enumerate(tracks) if track in wanted]
        owners = [layout.owners[tracks[row].entity] for row in rows]
        lines = Counts([tracks[row] for row in rows], week.count[rows].astype(float), among[owners])
        found = {Track(s.entity, s.source, s.subject): s for s in messages.new_errors(watch, lines)}
        doubtful = {track for track in found if not watch.ongoing(messages.KIND, track)}
        harmless = doubtful - set(self._labelled_failing(timeline, doubtful))
        yield from (signal for track, signal in found.items() if track not in harmless)

    def _candidates(self, watch: Watch, layout: Layout, failed: Floats) -> set[Track]:
        """The templates that began lately and have never outnumbered their entity's failures."""
        timeline = watch.timeline
        self._lately.move_to(timeline.edges[timeline.hours :].tolist())
        count, found = self._lately.count, set(watch.tracks(messages.KIND))
        began = (count.sum(axis=1) >= SEVERAL) & ~count[:, :_ABSENT].any(axis=1)
        for row in np.flatnonzero(began & count[:, timeline.window - timeline.hours :].any(axis=1)).tolist():
            series = self._lately.series[row]
            if series.entity in layout.owners and (count[row] <= failed[layout.owners[series.entity]]).all():
                found.add(Track(series.entity, series.source, series.value))
        return {
            track
            for track in found
            if track.source == layout.source
            and track.entity in layout.owners
            and self._roles.is_plain("template", "", track.subject)
        }

    def _labelled_failing(self, timeline: Timeline, tracks: set[Track]) -> Iterator[Track]:
        """Rollups count labels and templates apart, so the latest event of each template decides."""
        unseen = set(tracks)
        frames = self._events.scan(self._selection, timeline.start, timeline.end, newest_first=True) if tracks else ()
        for frame in frames:
            latest = {line: row for row, line in enumerate(zip(frame.entities(), frame.templates(), strict=True))}
            for track in [t for t in unseen if t.source == frame.source and (t.entity, t.subject) in latest]:
                unseen.remove(track)
                labels = frame.event(latest[track.entity, track.subject]).labels
                if any("failing" in self._roles.of("label", name, value) for name, value in labels.items()):
                    yield track
            if not unseen:
                return
