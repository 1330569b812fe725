"""One tick of one trigger, up to the point where agents start.

Signals are found first. Then one transaction moves the watermark, tracks them, closes what has recovered and stores the
runs. If the process dies before that commits, nothing was judged. If it dies later, the next tick takes up the runs.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...catalog.triggers import Trigger
from ..model.reasons import Note
from ..sources.pull import is_pulled
from ..store.tables.runs import Run, write_session
from .finder import SignalFinder
from .incidents import close_recovered
from .signal_state import Tracker
from .wake import Waker
from .watermarks import Due, advance, windows_due


@dataclass(frozen=True)
class Tick:
    trigger: Trigger
    until: float
    now: float
    manual: bool = False
    """Judges the one window that ends at `until`, and leaves the watermark alone."""
    pinned: bool = False
    """The whole chain sees nothing after `until`."""
    unreachable: Mapping[str, str] = field(default_factory=dict[str, str])
    flow_run_id: str | None = None


@dataclass(frozen=True)
class Judged:
    runs: list[Run]
    """The caller must execute those that are pending."""
    windows: int = 0
    skipped: str | None = None
    """Why no window was judged."""


def judge(finder: SignalFinder, tick: Tick) -> Judged:
    project, trigger = finder.project, tick.trigger
    agents = project.catalog.agents_on(trigger)
    if not agents:
        return Judged([], skipped=f"trigger {trigger.name} is paused or has no enabled agent")
    pulled = [source.name for source in project.catalog.sources if is_pulled(source)]
    due = Due([], [tick.until]) if tick.manual else windows_due(project, trigger, tick.until, pulled)
    overtaken = Judged([], skipped="another tick has judged this window")
    if not due.fresh:
        return overtaken
    ends = [*due.again, *due.fresh]
    seen = [finder.find(trigger, agent, ends, tick.unreachable, tick.now, due.resumed_at) for agent in agents]

    at = due.fresh[-1]
    with write_session(project.db) as session:
        judged_to = at - trigger.step if tick.manual else advance(session, trigger, due, tick.now)
        if judged_to is None:
            return overtaken
        trackers = [Tracker(session, trigger, agent) for agent in agents]
        for tracker, found in zip(trackers, seen, strict=True):
            for end, signal in found.signals:
                tracker.track(signal, end, again=end <= judged_to)
            tracker.sweep(at, tick.unreachable, found.recovered)
        close_recovered(session, project, at)

        windows = sum(end > judged_to for end in due.fresh)
        start, late = at - windows * trigger.step, [end for end in ends if end <= judged_to]
        notes = [f"source {source} could not be reached: {error}" for source, error in tick.unreachable.items()]
        notes += [f"caught up on {windows} windows"] if windows > 1 else []
        shared = {"trigger": trigger.name, "flow_run_id": tick.flow_run_id, "pinned": tick.pinned}
        shared |= {
            "horizon": at if tick.pinned else None,
            "notes": [Note(text) for text in notes],
        }
        runs: list[Run] = []
        for agent, tracker in zip(agents, trackers, strict=True):
            waker = Waker(session, project, trigger, agent, at, tick.now, tick.manual, shared)
            runs += waker.runs_for(tracker.rows, start, late)
    return Judged(runs, windows)
