"""The life of a signal: sighted, offered to an agent, reviewed, worse, ended."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from sqlmodel import Session, col, select

from ...catalog.agents import Agent
from ...catalog.durations import HOUR, MINUTE
from ...catalog.triggers import Trigger
from ..detect.detectors import crash_loop as loops
from ..detect.detectors import failure_rate as failing
from ..detect.detectors import new_error as messages
from ..detect.detectors.threshold import THRESHOLD
from ..model.entity import Entity
from ..model.signal import Signal
from ..store.tables.runs import TrackedSignal
from ..text.format import clock
from .records import dump_signal, entity_of, load_signal
from .watermarks import LATEST_ARRIVAL

UNREACHABLE = "unreachable"
WAYS_TO_FAIL = (failing.KIND, loops.KIND, messages.KIND)
"""One fault often shows first as one of these and then as another. That is no reason to wake anyone twice."""
CLEARLY_WORSE = 2
CLEARLY_MORE = 3
REMIND_AFTER = 4 * HOUR
LONGEST_BACKOFF = 4 * HOUR
SHORTEST_RECOVERY = 5 * MINUTE


def identity(signal: Signal) -> str:
    topic = () if signal.kind in WAYS_TO_FAIL else (signal.kind, signal.subject)
    return hashlib.blake2b(repr((*signal.entity, signal.source, *topic)).encode(), digest_size=12).hexdigest()


def tracked_for(session: Session, trigger: Trigger, agent: Agent) -> list[TrackedSignal]:
    return list(session.exec(select(TrackedSignal).filter_by(trigger=trigger.name, agent=agent.name)))


def tracked_by_id(session: Session, ids: Collection[int]) -> list[TrackedSignal]:
    return list(session.exec(select(TrackedSignal).where(col(TrackedSignal.id).in_(ids)))) if ids else []


def worst_first(rows: Iterable[TrackedSignal]) -> list[TrackedSignal]:
    """Those never tried lead, so a signal that keeps failing cannot crowd out the rest."""
    return sorted(rows, key=lambda row: (not row.signal["alarming"], row.failures > 0, -row.signal["severity"], row.id))


def as_offered(row: TrackedSignal) -> Signal:
    signal = load_signal(row.signal)
    over = row.ended and signal.kind != THRESHOLD
    return replace(signal, text=f"{signal.text} (last seen {clock(row.last_at)})") if over else signal


def review(row: TrackedSignal, at: float, severity: float) -> None:
    row.unreviewed, row.run_id, row.waiting_for = False, None, None
    row.reviewed_at, row.reviewed_severity = max(at, row.reviewed_at or 0), max(severity, row.reviewed_severity)
    row.reviewed_rate = max(row.signal["rate"], row.reviewed_rate)


def settle(row: TrackedSignal) -> None:
    """Its chain has ended well, so the next trouble starts afresh."""
    row.failures, row.retry_at, row.notified = 0, 0.0, False


def put_back(row: TrackedSignal, step: int, now: float) -> None:
    """Unreviewed again: offered to the next tick, then ever less often while runs keep failing."""
    wait = min(step * 2 ** min(row.failures, 20), max(LONGEST_BACKOFF, step))
    row.unreviewed, row.run_id = True, None
    row.failures += 1
    row.retry_at = now // step * step + wait if row.failures > 1 else 0.0


class Tracker:
    """One agent's signals on one trigger, inside a deciding transaction."""

    def __init__(self, session: Session, trigger: Trigger, agent: Agent) -> None:
        self._session, self._trigger, self._agent = session, trigger, agent
        self._recovery = max(2 * trigger.step, SHORTEST_RECOVERY)
        self._by_entity: dict[Entity, list[TrackedSignal]] = defaultdict(list)
        for row in tracked_for(session, trigger, agent):
            self._by_entity[entity_of(row)].append(row)

    @property
    def rows(self) -> list[TrackedSignal]:
        return [row for rows in self._by_entity.values() for row in rows]

    def sight(self, signal: Signal, end: float, *, again: bool = False) -> None:
        """The window that ends at `end` has this signal. `again`: that window was judged before."""
        kin, wanted = self._by_entity[signal.entity], identity(signal)
        if signal.kind == THRESHOLD:
            self._sight_crossing(signal, end, [row for row in kin if row.signal["kind"] == THRESHOLD])
            return
        same = [row for row in kin if row.identity == wanted]
        reach_back = LATEST_ARRIVAL if again else self._recovery
        row = next((row for row in same if row.first_at - reach_back <= end <= row.last_at + self._recovery), None)
        if row is not None:
            self._update(row, signal, end, again)
            return
        flagged = [
            row for row in kin if row.incident_id and row.first_at - reach_back <= end <= row.last_at + self._recovery
        ]
        row = self._add(signal, end)
        if flagged:
            row.incident_id = flagged[0].incident_id
            if again:  # late events never cause a second flag
                review(row, end, signal.severity)

    def sweep(self, judged_to: float, blind: Collection[str]) -> None:
        """Ends the signals that have stayed away, and forgets those that nothing can refer to any more."""
        memory = max(2 * LATEST_ARRIVAL + self._recovery, self._trigger.cooldown + LATEST_ARRIVAL)
        for rows in self._by_entity.values():
            for row in list(rows):
                if (
                    not row.ended
                    and row.signal["source"] in blind
                    and row.signal["kind"] not in (THRESHOLD, UNREACHABLE)
                ):
                    row.last_at = max(row.last_at, judged_to)  # unseen is not recovered
                row.ended = row.ended or row.last_at + self._recovery <= judged_to
                if row.ended and not row.run_id and row.failures == 0 and row.retry_at:
                    row.unreviewed = False  # only a cooldown held it back, and it is over now
                if row.ended and not row.unreviewed and row.last_at + memory < judged_to:
                    rows.remove(row)
                    self._session.delete(row)

    def _sight_crossing(self, signal: Signal, end: float, earlier: Sequence[TrackedSignal]) -> None:
        """The cooldown is the entity's. Several of its groups that cross in one window go out as one run."""
        cooldown = max(self._trigger.cooldown, 1)
        same = [row for row in earlier if row.signal["subject"] == signal.subject]
        others = [
            row for row in earlier if row not in same and (row.run_id or not row.unreviewed or row.last_at != end)
        ]
        if any(row.first_at - cooldown < end < row.last_at + cooldown for row in (*same, *others)):
            return
        if waiting := next((row for row in same if row.unreviewed and not row.run_id), None):
            waiting.first_at, waiting.last_at = min(waiting.first_at, end), max(waiting.last_at, end)
            waiting.ended = False
        else:
            self._add(signal, end)

    def _update(self, row: TrackedSignal, signal: Signal, end: float, again: bool) -> None:
        latest = end >= row.last_at
        if end > row.last_at:
            row.last_at, row.ended = end, False
        row.first_at = min(row.first_at, end)
        turned_alarming = signal.alarming and not row.signal["alarming"]
        if row.unreviewed:
            if turned_alarming or (signal.alarming, signal.severity) >= (
                row.signal["alarming"],
                row.signal["severity"],
            ):
                row.signal = dump_signal(signal)
            return
        if again and row.incident_id:
            row.reviewed_severity = max(row.reviewed_severity, signal.severity)
            row.reviewed_rate = max(row.reviewed_rate, signal.rate)
            return
        worse = signal.severity >= CLEARLY_WORSE * row.reviewed_severity or (turned_alarming and not row.incident_id)
        overdue = end - (row.reviewed_at or 0) >= REMIND_AFTER
        row.reviewed_rate = row.reviewed_rate or signal.rate
        multiplied = signal.rate > CLEARLY_MORE * row.reviewed_rate
        if overdue or multiplied:  # the earlier review no longer speaks for it
            row.reviewed_severity = row.reviewed_rate = 0.0
        row.unreviewed = worse or overdue or multiplied or (self._agent.wakes_always and not again)
        if latest or row.unreviewed:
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
