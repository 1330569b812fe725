"""The tables behind events. Event times are microseconds; `day` is the UTC day of arrival, which retention goes by.

Only migrations import this: queries are plain SQL, so that a command does not wait for the ORM to load.
"""

from typing import Any, ClassVar

from sqlalchemy import BigInteger, Double, Index, Integer
from sqlmodel import Field, SQLModel

# Caches and lazy readers know a blob by its id, so SQLite must never hand one out twice.
_NEVER_REUSED = {"sqlite_autoincrement": True}


def _row_id() -> Any:
    kind: Any = BigInteger().with_variant(Integer, "sqlite")
    return Field(default=None, primary_key=True, sa_type=kind)


def _big() -> Any:
    return Field(sa_type=BigInteger)


def _moment() -> Any:
    return Field(default=None, sa_type=Double)


class SourceRow(SQLModel, table=True):
    __tablename__: ClassVar[Any] = "sources"

    source: str = Field(primary_key=True)
    cursor: str | None = None
    last_ok: float | None = _moment()
    error: str | None = None
    error_since: float | None = _moment()
    last_arrival: float | None = _moment()
    accepted: int = _big()
    rejected: int = _big()
    last_serial: int = _big()
    first_at: float | None = _moment()
    last_at: float | None = _moment()
    columns: str
    """JSON: each column that its events have had, and the last day that one did."""
    staged_weight: int = _big()


class StagedRow(SQLModel, table=True):
    """One small delivery, until enough have come to be sealed into chunks and rollups."""

    __tablename__: ClassVar[Any] = "staged"

    first_serial: int = Field(primary_key=True, sa_type=BigInteger, sa_column_kwargs={"autoincrement": False})
    source: str = Field(index=True)
    day: int
    head: bytes
    body: bytes


class ChunkRow(SQLModel, table=True):
    """Raw events in order of time: `head` holds times, labels and numbers, `body` texts and details."""

    __tablename__: ClassVar[Any] = "chunks"
    __table_args__ = (
        Index("chunks_by_time", "source", "last_at", "first_at"),
        Index("chunks_by_serial", "last_serial", "first_serial"),
        Index("chunks_by_day", "day", "source"),
        _NEVER_REUSED,
    )

    id: int | None = _row_id()
    source: str
    day: int
    run: int = _big()
    weight: int
    first_at: int = _big()
    last_at: int = _big()
    first_serial: int = _big()
    last_serial: int = _big()
    head: bytes
    body: bytes


class RollupRow(SQLModel, table=True):
    """One way of rolling a source up. It answers queries once `built_to` has reached `backlog_to`."""

    __tablename__: ClassVar[Any] = "rollups"
    __table_args__ = (_NEVER_REUSED,)

    id: int | None = _row_id()
    source: str
    definition: str
    built_to: int = _big()
    backlog_to: int = _big()
    wanted_day: int


class SegmentRow(SQLModel, table=True):
    """Part of a rollup: cells of one kind over some minutes or hours. Segments may overlap, and then add up."""

    __tablename__: ClassVar[Any] = "segments"
    __table_args__ = (
        Index("segments_by_time", "rollup", "kind", "step", "last_at", "first_at"),
        Index("segments_by_day", "day", "step", "rollup", "kind"),
        _NEVER_REUSED,
    )

    id: int | None = _row_id()
    rollup: int = _big()
    kind: str
    step: int
    day: int
    run: int = _big()
    weight: int
    first_at: int = _big()
    last_at: int = _big()
    crowded: str
    """A JSON list of the names whose values were folded together."""
    cells: bytes


class ReceiptRow(SQLModel, table=True):
    """The digest of a delivery key or an event id that has been stored."""

    __tablename__: ClassVar[Any] = "receipts"
    __table_args__ = ({"sqlite_with_rowid": False},)

    digest: bytes = Field(primary_key=True)
    day: int


class RejectionRow(SQLModel, table=True):
    __tablename__: ClassVar[Any] = "rejections"

    id: int | None = _row_id()
    source: str = Field(index=True)
    day: int
    line: int = _big()
    reason: str
    text: str
