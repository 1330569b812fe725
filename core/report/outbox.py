"""Which messages go to which destination now, and the record of what each has been sent.

A delivery is claimed, sent and then recorded. Only a process that dies between the last two makes it go out twice.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal, NamedTuple

from sqlmodel import Session, col, select

from ...catalog.agents import Agent
from ...catalog.durations import MINUTE
from ...catalog.references import BlockReference, Reference
from ...catalog.schema import Catalog
from ..model.reasons import UNCONCLUDED, UNFINISHED, MessageEvent
from ..rules.project import Project
from ..rules.watermarks import boundary
from ..store.tables.outbox import Outbox
from ..store.tables.runs import FindingRecord, QueuedMessage, Run, read_session, write_session
from .incident_view import WITHOUT_CONVERSATION, Step
from .messages import Account, account_of_message

BURST, BURST_WINDOW = 5, 10 * MINUTE
DIGEST_GAP = 5 * MINUTE
CLAIM = 5 * MINUTE
FIRST_RETRY, LONGEST_RETRY = 15, 15 * MINUTE
MOST_IN_DIGEST = 500
_OPEN = col(QueuedMessage.done_at).is_(None)


@dataclass(frozen=True)
class Destination:
    kind: Literal["notify", "slack_webhook", "webhook_url"]
    target: Reference
    """The block as `type/name`, or the URL."""
    token: Reference | None = None
    name: str = field(default="", compare=False)
    """What to call it in logs and in `status`, since a webhook's URL is a secret."""

    @property
    def key(self) -> str:
        return hashlib.blake2b(repr((self.kind, self.target, self.token)).encode(), digest_size=12).hexdigest()


@dataclass(frozen=True)
class Message:
    queued: QueuedMessage
    step: Step | None
    """The run and the finding that it is about. A `problem` has neither."""
    destinations: Sequence[Destination]

    @property
    def id(self) -> int:
        return self.queued.id

    @property
    def account(self) -> Account:
        return account_of_message(self.queued, self.step)

    @property
    def urgency(self) -> float:
        """Good news goes last, which also keeps a recovery behind the finding that it answers."""
        return -1 if self.queued.event is MessageEvent.RECOVERED else self.step.severity if self.step else 0


@dataclass(frozen=True)
class Delivery:
    destination: Destination
    messages: Sequence[Message]
    """Worst first. More than one is a digest."""


class Queue(NamedTuple):
    destination: Destination
    outbox: Outbox
    lacking: list[Message]


def _own_destinations(agent: Agent) -> list[Destination]:
    found = _blocks(agent.notify)
    if agent.slack_webhook:
        found.append(Destination("slack_webhook", agent.slack_webhook, name=f"the slack_webhook of {agent.name}"))
    if agent.webhook_url:
        name = f"the webhook_url of {agent.name}"
        found.append(Destination("webhook_url", agent.webhook_url, agent.webhook_token, name))
    return found


def _blocks(named: Sequence[BlockReference | str]) -> list[Destination]:
    names = dict.fromkeys(block if isinstance(block, str) else block.block for block in named)
    return [Destination("notify", name, name=name) for name in names]


def queued_messages(session: Session, catalog: Catalog, *where: Any) -> list[Message]:
    """A run's destinations are those of the nearest agent up its chain that has any, or else the catalog's."""
    query = select(QueuedMessage, Run, FindingRecord).outerjoin(Run, col(Run.id) == QueuedMessage.run_id)
    query = query.outerjoin(FindingRecord, col(FindingRecord.id) == QueuedMessage.finding_id)
    rows = session.exec(query.where(*where).options(*WITHOUT_CONVERSATION).order_by(col(QueuedMessage.id))).all()
    own = {agent.name: _own_destinations(agent) for agent in catalog.agents}
    fallback = _blocks(catalog.notify)

    everyone = list(dict.fromkeys(chain(fallback, *own.values())))

    def destinations(agent: str, parent_id: int | None) -> list[Destination]:
        if own.get(agent) or parent_id is None or not any(own.values()):
            return own.get(agent) or fallback
        parent = session.exec(select(Run.agent, Run.parent_id).where(Run.id == parent_id)).first()
        return destinations(*parent) if parent else fallback

    def of_run(run: Run) -> list[Destination]:
        """The safety net speaks for the agents that would have been handed the signal, and must reach someone."""
        agents = [agent for agent in catalog.agents if agent.name == run.agent and run.overrules is not None]
        targets = [own[handoff.agent] for agent in agents for handoff in agent.handoffs]
        found = list(dict.fromkeys(chain(*targets))) or destinations(run.agent, run.parent_id)
        return found or (everyone if agents or run.status in UNCONCLUDED else [])

    return [
        Message(queued, Step(run, [finding] if finding else []), of_run(run))
        if run
        else Message(queued, None, everyone)
        for queued, run, finding in rows
    ]


def _outbox(session: Session, destination: Destination) -> Outbox:
    return session.get(Outbox, destination.key) or Outbox(destination=destination.key)


def _queues(session: Session, waiting: Sequence[Message]) -> Iterator[Queue]:
    """Each destination that has yet to get some of these messages."""
    for destination in dict.fromkeys(each for message in waiting for each in message.destinations):
        outbox = _outbox(session, destination)
        delivered = set(outbox.delivered)
        if lacking := [each for each in waiting if destination in each.destinations and each.id not in delivered]:
            yield Queue(destination, outbox, lacking)


def claim_delivery(project: Project, now: float) -> Delivery | None:
    """The next delivery to send. No other process sends to its destination until the caller calls `record_send`."""
    with read_session(project.db) as session:  # most ticks have nothing to do here, and must not take the lock for it
        if session.exec(select(QueuedMessage.id).where(_OPEN).limit(1)).first() is None:
            return None
        if not any(_plan(session, project.catalog, now)):
            return None
    with write_session(project.db) as session:
        done, delivery = _plan(session, project.catalog, now)
        for message_id in done:
            session.get_one(QueuedMessage, message_id).done_at = now
        for outbox in session.exec(select(Outbox)):
            outbox.delivered = [message_id for message_id in outbox.delivered if message_id not in done]
        if delivery:
            outbox = _outbox(session, delivery.destination)
            outbox.held_until = now + CLAIM
            session.add(outbox)
        return delivery


def _plan(session: Session, catalog: Catalog, now: float) -> tuple[set[int], Delivery | None]:
    """The messages that need no more sending, and the delivery that is due."""
    waiting = queued_messages(session, catalog, _OPEN)
    oldest = now - catalog.retention.events
    queues = list(_queues(session, [each for each in waiting if each.queued.created_at > oldest]))
    done = {message.id for message in waiting} - {message.id for queue in queues for message in queue.lacking}
    # One that keeps failing goes last, so that it delays no other.
    for destination, outbox, lacking in sorted(queues, key=lambda queue: queue.outbox.failures):
        if outbox.held_until <= now and (count := _may_send(session, catalog, outbox, now)):
            return done, Delivery(destination, sorted(lacking, key=lambda message: -message.urgency)[:count])
    return done, None


def _may_send(session: Session, catalog: Catalog, outbox: Outbox, now: float) -> int:
    """How many messages the next delivery may hold: one, a digest's worth, or none yet."""
    recent = [at for at in outbox.sent_at if at > now - BURST_WINDOW]
    if len(recent) < BURST - 1:
        return 1
    if len(recent) < BURST or now >= recent[-1] + DIGEST_GAP:
        return MOST_IN_DIGEST
    # Messages go out at the end of a flow run, so a digest may wait only if another flow run is coming soon.
    ticks = [boundary(trigger, now) + trigger.step for trigger in catalog.triggers if catalog.agents_on(trigger)]
    if any(tick <= now + DIGEST_GAP for tick in ticks):
        return 0
    return 0 if session.exec(select(Run.id).where(col(Run.status).in_(UNFINISHED))).first() else MOST_IN_DIGEST


def record_send(project: Project, delivery: Delivery, now: float, error: str | None, retry_after: float = 0.0) -> None:
    with write_session(project.db) as session:
        outbox = session.get_one(Outbox, delivery.destination.key)
        outbox.error = error
        if error:
            outbox.held_until = now + min(max(FIRST_RETRY * 2 ** min(outbox.failures, 10), retry_after), LONGEST_RETRY)
            outbox.failures += 1
        else:
            outbox.held_until, outbox.failures = 0.0, 0
            outbox.sent_at = [*outbox.sent_at[1 - BURST :], now]
            outbox.delivered = [*outbox.delivered, *(message.id for message in delivery.messages)]


def undelivered(session: Session, catalog: Catalog) -> list[Queue]:
    """The queues of the destinations whose last send failed."""
    return [queue for queue in _queues(session, queued_messages(session, catalog, _OPEN)) if queue.outbox.error]
