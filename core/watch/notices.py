"""Which notices go to which destination now, and the record of what each has been sent.

A message is claimed, sent and then recorded. Only a process that dies between the last two makes it go out twice.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from sqlmodel import Session, col, select

from ...catalog.agents import Agent
from ...catalog.durations import MINUTE
from ...catalog.references import BlockReference, Reference
from ...catalog.schema import Catalog
from ..store.outlet_tables import Outbox
from ..store.run_tables import UNFINISHED, FindingRecord, Notice, Run, deciding, looking
from .project import Project
from .threads import WITHOUT_CONVERSATION, Step
from .watermarks import boundary

BURST, BURST_WINDOW = 5, 10 * MINUTE
DIGEST_GAP = 5 * MINUTE
CLAIM = 5 * MINUTE
FIRST_RETRY, LONGEST_RETRY = 15, 15 * MINUTE
MOST_IN_DIGEST = 500


@dataclass(frozen=True)
class Destination:
    kind: Literal["notify", "slack_webhook", "webhook_url"]
    target: Reference
    """The block as `type/name`, or the URL."""
    token: Reference | None = None
    name: str = field(default="", compare=False)
    """Safe to show, which a URL is not."""

    @property
    def key(self) -> str:
        return hashlib.blake2b(repr((self.kind, self.target, self.token)).encode(), digest_size=12).hexdigest()


@dataclass(frozen=True)
class News:
    notice_id: int
    step: Step
    """Without a finding, the news is that the run did not end well."""
    destinations: Sequence[Destination]

    @property
    def urgency(self) -> float:
        return max((signal.severity for signal in self.step.signals), default=0.0)


@dataclass(frozen=True)
class Message:
    destination: Destination
    news: Sequence[News]
    """Worst first. More than one is a digest."""


@dataclass(frozen=True)
class Undelivered:
    destination: Destination
    notices: int
    error: str
    retry_at: float


def own_destinations(agent: Agent) -> list[Destination]:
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


def _destinations(session: Session, catalog: Catalog, run: Run | None) -> list[Destination]:
    """Those of the nearest agent up the chain that has any, or else the catalog's."""
    while run:
        if own := [each for agent in catalog.agents if agent.name == run.agent for each in own_destinations(agent)]:
            return own
        run = session.get(Run, run.parent_id, options=WITHOUT_CONVERSATION) if run.parent_id else None
    return _blocks(catalog.notify)


def _open_notices(session: Session) -> Sequence[Notice]:
    return session.exec(select(Notice).filter_by(done_at=None).order_by(col(Notice.id))).all()


def _waiting(session: Session, catalog: Catalog) -> list[News]:
    waiting: list[News] = []
    for notice in _open_notices(session):
        run = session.get_one(Run, notice.run_id, options=WITHOUT_CONVERSATION)
        findings = [session.get_one(FindingRecord, notice.finding_id)] if notice.finding_id else []
        waiting.append(News(notice.id, Step(run, findings), _destinations(session, catalog, run)))
    return waiting


def _queues(session: Session, waiting: Sequence[News]) -> list[tuple[Destination, Outbox, list[News]]]:
    """Each destination that lacks something, with what it lacks."""
    queues: list[tuple[Destination, Outbox, list[News]]] = []
    for destination in dict.fromkeys(each for news in waiting for each in news.destinations):
        outbox = session.get(Outbox, destination.key) or Outbox(destination=destination.key)
        delivered = set(outbox.delivered)
        if lacking := [
            news for news in waiting if destination in news.destinations and news.notice_id not in delivered
        ]:
            queues.append((destination, outbox, lacking))
    return queues


def claim_message(project: Project, now: float) -> Message | None:
    """The next message to send. Its destination is the caller's until `record_send`."""
    with looking(project.db) as session:
        if not _open_notices(session):
            return None
    with deciding(project.db) as session:
        waiting = _waiting(session, project.catalog)
        queues = _queues(session, waiting)
        _close_delivered(session, waiting, {news.notice_id for _, _, lacking in queues for news in lacking}, now)
        # One that keeps failing goes last, so that it delays no other.
        for destination, outbox, lacking in sorted(queues, key=lambda queue: queue[1].failures):
            if outbox.held_until <= now and (count := _may_send(session, project.catalog, outbox, now)):
                outbox.held_until = now + CLAIM
                session.add(outbox)
                return Message(destination, sorted(lacking, key=lambda news: -news.urgency)[:count])
    return None


def _may_send(session: Session, catalog: Catalog, outbox: Outbox, now: float) -> int:
    """How many notices the next message may hold: one, a digest's worth, or none yet."""
    recent = [at for at in outbox.sent_at if at > now - BURST_WINDOW]
    if len(recent) < BURST - 1:
        return 1
    if len(recent) < BURST or now >= recent[-1] + DIGEST_GAP:
        return MOST_IN_DIGEST
    # Only runs send, so a digest may wait only if a run is coming in time.
    ticks = [boundary(trigger, now) + trigger.step for trigger in catalog.triggers if catalog.agents_on(trigger)]
    if any(tick <= now + DIGEST_GAP for tick in ticks):
        return 0
    return 0 if session.exec(select(Run.id).where(col(Run.status).in_(UNFINISHED))).first() else MOST_IN_DIGEST


def _close_delivered(session: Session, waiting: Sequence[News], lacking: set[int], now: float) -> None:
    if done := [news for news in waiting if news.notice_id not in lacking]:
        for news in done:
            session.get_one(Notice, news.notice_id).done_at = now
        for outbox in session.exec(select(Outbox)):
            outbox.delivered = [id_ for id_ in outbox.delivered if id_ in lacking]


def record_send(project: Project, message: Message, now: float, error: str | None, retry_after: float = 0.0) -> None:
    with deciding(project.db) as session:
        outbox = session.get_one(Outbox, message.destination.key)
        outbox.error = error
        if error:
            outbox.held_until = now + min(max(FIRST_RETRY * 2 ** min(outbox.failures, 10), retry_after), LONGEST_RETRY)
            outbox.failures += 1
        else:
            outbox.held_until, outbox.failures = 0.0, 0
            outbox.sent_at = [*outbox.sent_at[1 - BURST :], now]
            outbox.delivered = [*outbox.delivered, *(news.notice_id for news in message.news)]


def undelivered(session: Session, catalog: Catalog) -> list[Undelivered]:
    """The destinations whose last send failed."""
    queues = _queues(session, _waiting(session, catalog))
    return [Undelivered(to, len(lacking), box.error, box.held_until) for to, box, lacking in queues if box.error]
