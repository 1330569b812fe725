"""The tables behind the rules: runs, findings, incidents, and what decides when an agent wakes.

Cooldowns, the daily cap and "already running" are read off `Run`, so they cannot drift from what happened.
"""

from collections.abc import Generator
from contextlib import contextmanager
from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, Dialect, Double, Index, Text, TypeDecorator
from sqlmodel import Field, Session, SQLModel  # pyright: ignore[reportUnknownVariableType]

from ..database import Database

UNFINISHED = ("pending", "running")


class AnyText(TypeDecorator[str]):
    """Text from events and models, which may hold the one character that PostgreSQL refuses."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\x00", "\ufffd")


def column(kind: Any, **options: Any) -> Any:
    return Field(sa_type=kind, **options)


class Run(SQLModel, table=True):
    __table_args__: ClassVar[Any] = (
        Index("ix_run_agent_created", "agent", "created_at"),
        Index("ix_run_agent_at", "agent", "at"),
        {"sqlite_autoincrement": True},  # a pruned run's id is never given out again
    )

    id: int = Field(default=None, primary_key=True)
    agent: str
    trigger: str
    """The trigger that started the chain."""
    woken_by: str
    parent_id: int | None = Field(default=None, index=True)
    from_agent: str | None = None
    """Set when a handoff started it, and on a rerun of such a run."""
    rerun_of: int | None = None
    depth: int = 1
    label: str | None = None
    key: str | None = column(AnyText, default=None)
    incident_id: int | None = Field(default=None, index=True)
    start: float = column(Double)
    at: float = column(Double)
    """The window that started the chain is `[start, at)`."""
    horizon: float | None = column(Double, default=None)
    """The agent sees nothing from this time on. None until it starts means its starting time."""
    pinned: bool = False
    """The chain was asked for at a given time, so its handoffs keep the same horizon."""

    status: str = Field(default="pending", index=True)
    outcome: str | None = None
    reason: str | None = column(AnyText, default=None)
    model: str | None = None
    rounds: int = 0
    max_rounds: int
    input_tokens: int = column(BigInteger, default=0)
    output_tokens: int = column(BigInteger, default=0)
    cost_usd: float | None = column(Double, default=0.0)
    """None when a model with no known price was called."""
    partial_note: str | None = column(AnyText, default=None)
    results: list[str] = column(JSON, default_factory=list)

    briefing: str | None = column(AnyText, default=None)
    """What the agent is handed. Written once, so a retry or a rerun gets the same."""
    signals: list[dict[str, Any]] = column(JSON, default_factory=list)
    tracked_ids: list[int] = column(JSON, default_factory=list)
    """The tracked signals that go back to unreviewed if this run does not end `ok`."""
    handed_id: int | None = None
    """The finding that was handed over."""
    transcript: list[dict[str, Any]] = column(JSON, default_factory=list)

    created_at: float = column(Double)
    started_at: float | None = column(Double, default=None)
    finished_at: float | None = column(Double, default=None)
    duration_s: float = column(Double, default=0.0)
    flow_run_id: str | None = None
    attempt: int = 1
    lease_until: float = column(Double, default=0.0)

    @property
    def name(self) -> str:
        return f"r{self.id}"


class FindingRecord(SQLModel, table=True):
    __tablename__: ClassVar[Any] = "finding"

    id: int = Field(default=None, primary_key=True)
    run_id: int = Field(index=True)
    incident_id: int = Field(index=True)
    agent: str
    at: float = column(Double, index=True)
    label: str
    key: str = column(AnyText)
    verdict: str | None = None
    headline: str = column(AnyText)
    summary: str = column(AnyText)
    next_step: str = column(AnyText)
    evidence: list[dict[str, Any]] = column(JSON, default_factory=list)
    """`{id, at, source, text}` of each cited event, kept here because events expire."""
    signals: list[dict[str, Any]] = column(JSON, default_factory=list)
    on_timeline: bool = Field(default=False, index=True)
    """It has been written to the `findings` source."""


class Incident(SQLModel, table=True):
    id: int = Field(default=None, primary_key=True)
    label: str
    key: str = column(AnyText)
    opened_at: float = column(Double)
    flagged_at: float = column(Double)
    held_until: float = column(Double, default=0.0)
    """A flag without signals keeps it open until then."""
    closed_at: float | None = column(Double, default=None, index=True)
    version: int = 1
    """Goes up whenever its card would read differently."""
    published_version: int = 0

    @property
    def name(self) -> str:
        return f"i{self.id}"


class TrackedSignal(SQLModel, table=True):
    """One episode of one signal, as one agent knows it."""

    __tablename__: ClassVar[Any] = "tracked_signal"
    __table_args__: ClassVar[Any] = {"sqlite_autoincrement": True}

    id: int = Field(default=None, primary_key=True)
    trigger: str = Field(index=True)
    agent: str
    label: str
    key: str = column(AnyText)
    identity: str
    """A digest of what makes two sightings the same signal."""
    signal: dict[str, Any] = column(JSON)
    """The worst sighting while it is unreviewed, otherwise the latest."""
    first_at: float = column(Double)
    last_at: float = column(Double)
    """The ends of the first and last windows that had it."""
    ended: bool = False
    unreviewed: bool = True
    reviewed_at: float | None = column(Double, default=None)
    reviewed_severity: float = column(Double, default=0.0)
    reviewed_rate: float = column(Double, default=0.0)
    run_id: int | None = None
    """The unfinished run that has it."""
    failures: int = 0
    retry_at: float = column(Double, default=0.0)
    waiting_for: str | None = None
    """The agent that could not take it."""
    notified: bool = False
    silence_id: int | None = None
    incident_id: int | None = None


class Watermark(SQLModel, table=True):
    trigger: str = Field(primary_key=True)
    watched_from: float = column(Double, default=0.0)
    """The first deploy, or the latest unpausing."""
    judged_to: float = column(Double, default=0.0)
    arrival_mark: int = column(BigInteger, default=0)
    """Events stored after this mark were not seen by the last tick."""
    paused: bool = False
    resumed_at: float = column(Double, default=0.0)
    deployed_at: float | None = column(Double, default=None)
    ticked_at: float | None = column(Double, default=None)


class Spend(SQLModel, table=True):
    """Dollars per agent and UTC day. Outlives pruned runs, so a `total` budget holds."""

    agent: str = Field(primary_key=True)
    day: int = Field(primary_key=True)
    cost_usd: float = column(Double, default=0.0)


class Silence(SQLModel, table=True):
    id: int = Field(default=None, primary_key=True)
    label: str
    key: str = column(AnyText)
    reason: str = column(AnyText)
    created_at: float = column(Double)
    until: float = column(Double)
    hidden: list[dict[str, Any]] = column(JSON, default_factory=list)
    """`{at, text}` of each signal and finding that it kept quiet."""

    @property
    def name(self) -> str:
        return f"s{self.id}"


class Notice(SQLModel, table=True):
    """Something to tell people. Written with the decision that caused it, and sent afterwards."""

    id: int = Field(default=None, primary_key=True)
    run_id: int = Field(index=True)
    finding_id: int | None = None
    """The chain's conclusion; None when the news is that the run was capped, exhausted or failed."""
    created_at: float = column(Double)
    done_at: float | None = column(Double, default=None, index=True)


class Lease(SQLModel, table=True):
    """A name that is taken until a time: a living flow run, or a chore that one tick does for all."""

    name: str = Field(primary_key=True)
    until: float = column(Double)


@contextmanager
def deciding(db: Database) -> Generator[Session]:
    """The transaction in which rules are applied; one runs at a time, across processes."""
    with db.write("rules") as connection, Session(connection, expire_on_commit=False) as session:
        yield session
        session.flush()
        session.expunge_all()


@contextmanager
def looking(db: Database) -> Generator[Session]:
    with db.read() as connection, Session(connection, autoflush=False) as session:
        yield session
        session.expunge_all()
