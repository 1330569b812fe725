"""The life of a tracked signal. Only this file changes its state and its presence.

A signal waits, goes to a run, and is reviewed when that run concludes. It waits again if it gets clearly worse, or if a
run in its chain does not conclude. Whatever its state, it is over once its detector no longer raises it and finds
proof of recovery. Without that proof it is unconfirmed, which keeps its incident open.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from sqlmodel import Session, col, or_, select

from ...catalog.agents import Agent
from ...catalog.durations import DAY, HOUR, MINUTE
from ...catalog.triggers import Trigger
from ..detect.detector import Symptom
from ..detect.detectors import symptom_of
from ..detect.detectors.threshold import THRESHOLD
from ..model.entity import Entity
from ..model.reasons import UNCONCLUDED, ReasonCode
from ..model.signal import Signal
from ..store.tables.runs import Presence, QueuedMessage, Run, SignalState, Silence, TrackedSignal
from ..text.format import clock
from .incidents import mark_changed
from .project import Project
from .records import dump_signal, load_signal
from .silences import record_hidden
from .watermarks import LATEST_ARRIVAL

CLEARLY_WORSE = 2
CLEARLY_MORE = 3
REMIND_AFTER = 4 * HOUR
LONGEST_BACKOFF = 4 * HOUR
SHORTEST_RECOVERY = 5 * MINUTE
LONGEST_DOUBT = DAY
"""A signal that is neither raised nor proven over ends after this long, since its entity is probably gone."""

QUEUED = (SignalState.WAITING, SignalState.RETRYING, SignalState.COOLING_DOWN, SignalState.SILENCED)
"""The states of an unreviewed signal that no run has."""
ALLOWED_MOVES = {
    SignalState.WAITING: {SignalState.WITH_RUN, SignalState.SILENCED, SignalState.RETRYING, SignalState.REVIEWED},
    SignalState.WITH_RUN: {SignalState.WAITING, SignalState.COOLING_DOWN, SignalState.RETRYING, SignalState.REVIEWED},
    SignalState.RETRYING: {SignalState.WITH_RUN, SignalState.SILENCED, SignalState.REVIEWED},
    SignalState.COOLING_DOWN: {SignalState.WITH_RUN, SignalState.SILENCED, SignalState.RETRYING, SignalState.REVIEWED},
    SignalState.SILENCED: {SignalState.WITH_RUN, SignalState.RETRYING, SignalState.REVIEWED},
    SignalState.REVIEWED: {SignalState.WAITING, SignalState.COOLING_DOWN, SignalState.RETRYING},
}


def identity(signal: Signal) -> str:
    """One fault often shows first to one failure detector and then to another. It stays the same tracked signal."""
    topic = () if symptom_of(signal) is Symptom.FAILURES else (signal.kind, signal.subject)
    return hashlib.blake2b(repr((*signal.entity, signal.source, *topic)).encode(), digest_size=12).hexdigest()


def tracked_for(session: Session, trigger: Trigger, agent: Agent) -> list[TrackedSignal]:
    return list(session.exec(select(TrackedSignal).filter_by(trigger=trigger.name, agent=agent.name)))


def tracked_by_id(session: Session, ids: Collection[int]) -> list[TrackedSignal]:
    return list(session.exec(select(TrackedSignal).where(col(TrackedSignal.id).in_(ids)))) if ids else []


def worst_first(rows: Iterable[TrackedSignal]) -> list[TrackedSignal]:
    """Signals that no run has failed on come first, so that one that keeps failing cannot crowd out the rest."""
    return sorted(rows, key=lambda row: (not row.signal["alarming"], row.failures > 0, -row.signal["severity"], row.id))


def as_shown(row: TrackedSignal) -> Signal:
    """The signal as an agent is shown it."""
    signal = load_signal(row.signal)
    over = row.presence is not Presence.ACTIVE and signal.kind != THRESHOLD
    return replace(signal, text=f"{signal.text} (last seen {clock(row.last_at)})") if over else signal


def _move(row: TrackedSignal, state: SignalState, run_id: int | None = None) -> None:
    if state is not row.state and state not in ALLOWED_MOVES[row.state]:
        raise ValueError(f"a signal cannot go from {row.state} to {state}")
    row.state, row.run_id = state, run_id


def give_to_run(row: TrackedSignal, run: Run) -> None:
    _move(row, SignalState.WITH_RUN, run.id)


def queue_again(row: TrackedSignal) -> None:
    """The signal needs a run again, for example because it got worse. A back-off or a cooldown still holds."""
    waiting = SignalState.COOLING_DOWN if row.retry_at else SignalState.WAITING
    _move(row, SignalState.RETRYING if row.failures else waiting)


def review(row: TrackedSignal, at: float, severity: float) -> None:
    """An agent has concluded on the signal. How bad it was then is the measure for "clearly worse"."""
    _move(row, SignalState.REVIEWED)
    row.reviewed_at, row.reviewed_severity = max(at, row.reviewed_at or 0), max(severity, row.reviewed_severity)
    row.reviewed_rate, row.waiting_for = max(row.signal["rate"], row.reviewed_rate), None


def cool_down(row: TrackedSignal, until: float) -> None:
    """The signal's handoff fell in a cooldown, so it wakes its agent again when the cooldown ends."""
    row.retry_at = until
    if row.state is SignalState.REVIEWED:
        queue_again(row)


def apply_silence(row: TrackedSignal, silence: Silence | None) -> None:
    """Holds a queued signal while its entity is silenced. One that ends meanwhile is recorded, and wakes no agent."""
    if silence:
        if row.silence_id != silence.id:
            record_hidden(silence, row.last_at, row.signal["text"])
        row.silence_id = silence.id
        _move(row, SignalState.SILENCED)
    if row.state is SignalState.SILENCED and row.presence is not Presence.ACTIVE:
        _move(row, SignalState.REVIEWED)


def forget_failures(row: TrackedSignal) -> None:
    """The signal's chain has concluded, so a later failure starts a new back-off and sends a new message."""
    if row.state is SignalState.REVIEWED:
        row.failures, row.retry_at, row.notified = 0, 0.0, False


def retry_later(row: TrackedSignal, run: Run, step: int, now: float) -> None:
    """The next tick tries the signal again. Each further failure doubles the wait."""
    wait = min(step * 2 ** min(row.failures, 20), max(LONGEST_BACKOFF, step))
    _move(row, SignalState.RETRYING)
    row.retry_at = now // step * step + wait if row.failures else 0.0
    row.failures, row.waiting_for = row.failures + 1, run.agent if run.entity else None


def leave_unreviewed(session: Session, project: Project, run: Run, now: float) -> None:
    """After a capped, exhausted or failed run, queues its signals again and tells people once."""
    step = next((trigger.step for trigger in project.catalog.triggers if trigger.name == run.trigger), MINUTE)
    rows = tracked_by_id(session, run.tracked_ids)
    for row in rows:
        if run.reason_code is ReasonCode.TOO_DEEP:  # the chain would only stop at the same place again
            review(row, run.at, row.signal["severity"])
        elif row.run_id in (None, run.id) and not run.rerun_of:  # a failed rerun leaves things as they were
            retry_later(row, run, step, now)
    mark_changed(session, run.incident_id)
    if run.reason_code is ReasonCode.ALREADY_RUNNING:
        return  # the run in progress will report on this entity
    if not (all(row.notified for row in rows) if rows else _ended_like_the_last(session, run)):
        session.add(QueuedMessage(run_id=run.id, created_at=now))
    for row in rows:
        row.notified = True


def _ended_like_the_last(session: Session, run: Run) -> bool:
    """Whether the agent's previous run on this incident, quiet ticks aside, had the same status."""
    earlier = select(Run.status).filter_by(agent=run.agent, key=run.key, incident_id=run.incident_id)
    earlier = earlier.where(Run.id < run.id, or_(col(Run.rounds) > 0, col(Run.status).in_(UNCONCLUDED)))
    return session.exec(earlier.order_by(col(Run.id).desc())).first() == run.status


class Tracker:
    """Matches each window's signals to those that one agent already tracks on one trigger."""

    def __init__(self, session: Session, trigger: Trigger, agent: Agent) -> None:
        self._session, self._trigger, self._agent = session, trigger, agent
        self._recovery = max(2 * trigger.step, SHORTEST_RECOVERY)
        self._by_entity: dict[Entity, list[TrackedSignal]] = defaultdict(list)
        for row in tracked_for(session, trigger, agent):
            self._by_entity[row.entity].append(row)

    @property
    def rows(self) -> list[TrackedSignal]:
        return [row for rows in self._by_entity.values() for row in rows]

    def track(self, signal: Signal, end: float, *, again: bool = False) -> None:
        """Records that the window ending at `end` has this signal. `again` says that it was judged before."""
        known, wanted = self._by_entity[signal.entity], identity(signal)
        if signal.kind == THRESHOLD:
            self._track_crossing(signal, end, [row for row in known if row.signal["kind"] == THRESHOLD])
            return
        reach_back = LATEST_ARRIVAL if again else self._recovery
        near = [row for row in known if row.first_at - reach_back <= end <= row.last_at + self._recovery]
        if same := next((row for row in near if row.identity == wanted), None):
            self._update(same, signal, end, again)
            return
        added = self._add(signal, end)
        added.incident_id = next((row.incident_id for row in near if row.incident_id), None)
        if added.incident_id and again:  # late events never cause a second finding
            review(added, end, signal.severity)

    def sweep(self, judged_to: float, blind: Collection[str], recovered: Collection[str]) -> None:
        """Ends each signal that has stayed away long enough and is among the `recovered`. Much later its row goes."""
        memory = max(2 * LATEST_ARRIVAL + self._recovery, self._trigger.cooldown + LATEST_ARRIVAL)
        for rows in self._by_entity.values():
            for row in list(rows):
                is_crossing = row.signal["kind"] == THRESHOLD
                if row.presence is Presence.ACTIVE and row.signal["source"] in blind and not is_crossing:
                    row.last_at = max(row.last_at, judged_to)  # its source is unreadable, so it may be going on
                if row.presence is not Presence.OVER and row.last_at + self._recovery <= judged_to:
                    is_over = is_crossing or row.identity in recovered or row.last_at + LONGEST_DOUBT <= judged_to
                    row.presence = Presence.OVER if is_over else Presence.UNCONFIRMED
                if row.presence is not Presence.ACTIVE and row.state is SignalState.COOLING_DOWN:
                    _move(row, SignalState.REVIEWED)  # it ended before its cooldown did
                is_done = row.state is SignalState.REVIEWED and row.presence is Presence.OVER
                if is_done and row.last_at + memory < judged_to:
                    rows.remove(row)
                    self._session.delete(row)

    def _track_crossing(self, signal: Signal, end: float, earlier: Sequence[TrackedSignal]) -> None:
        """Decides a threshold's cooldown, which is per entity. Groups that cross in the same window share a run."""
        cooldown = max(self._trigger.cooldown, 1)
        same = [row for row in earlier if row.signal["subject"] == signal.subject]
        others = [row for row in earlier if row.state not in QUEUED or row.last_at != end]
        if any(row.first_at - cooldown < end < row.last_at + cooldown for row in (*same, *others)):
            return
        if waiting := next((row for row in same if row.state in QUEUED), None):
            waiting.first_at, waiting.last_at = min(waiting.first_at, end), max(waiting.last_at, end)
            waiting.presence = Presence.ACTIVE
        else:
            self._add(signal, end)

    def _update(self, row: TrackedSignal, signal: Signal, end: float, again: bool) -> None:
        latest = end >= row.last_at
        if end > row.last_at:
            row.last_at, row.presence = end, Presence.ACTIVE
        row.first_at = min(row.first_at, end)
        if row.state is not SignalState.REVIEWED:
            if (signal.alarming, signal.severity) >= (row.signal["alarming"], row.signal["severity"]):
                row.signal = dump_signal(signal)
            return
        if again and row.incident_id:
            row.reviewed_severity = max(row.reviewed_severity, signal.severity)
            row.reviewed_rate = max(row.reviewed_rate, signal.rate)
            return
        turned_alarming = signal.alarming and not row.signal["alarming"]
        worse = signal.severity >= CLEARLY_WORSE * row.reviewed_severity or (turned_alarming and not row.incident_id)
        overdue = end - (row.reviewed_at or 0) >= REMIND_AFTER
        row.reviewed_rate = row.reviewed_rate or signal.rate
        multiplied = signal.rate > CLEARLY_MORE * row.reviewed_rate
        if overdue or multiplied:  # the next review sets a new measure for "clearly worse"
            row.reviewed_severity = row.reviewed_rate = 0.0
        if worse or overdue or multiplied or (self._agent.wakes_always and not again):
            queue_again(row)
        if latest or row.state in QUEUED:
            row.signal = dump_signal(signal)

    def _add(self, signal: Signal, end: float) -> TrackedSignal:
        row = TrackedSignal(
            trigger=self._trigger.name,
            agent=self._agent.name,
            label=signal.entity.label,
            key=signal.entity.key,
            identity=identity(signal),
            signal=dump_signal(signal),
            first_at=end,
            last_at=end,
        )
        self._session.add(row)
        self._session.flush()
        self._by_entity[signal.entity].append(row)
        return row
