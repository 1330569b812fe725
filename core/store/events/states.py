"""Each source's cursor, health and rejected lines."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import Connection

from ...model.event import Rejection
from ..database import Database
from ..sql import EVENTS_LOCK, insert, run, storable

KEPT_REJECTIONS = 1_000
"""The newest, for each source."""
KEPT_CHARACTERS = 2_000


@dataclass(frozen=True, slots=True)
class SourceState:
    cursor: str | None = None
    last_ok: float | None = None
    """When a pull last succeeded."""
    error: str | None = None
    error_since: float | None = None
    last_arrival: float | None = None
    accepted: int = 0
    rejected: int = 0


class SourceStates:
    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, source: str) -> SourceState:
        sql = f"SELECT {', '.join(field.name for field in fields(SourceState))} FROM sources WHERE source = :source"
        with self._db.read() as connection:
            return SourceState(*run(connection, sql, source=source).first() or ())

    def reached(self, source: str, now: float) -> None:
        self._update(source, "last_ok = :now, error = NULL, error_since = NULL", now=now)

    def failed(self, source: str, now: float, error: str) -> None:
        changes = "error = :error, error_since = coalesce(error_since, :now)"
        self._update(source, changes, now=now, error=storable(error[:KEPT_CHARACTERS]))

    def rejections(self, source: str, limit: int) -> list[Rejection]:
        """The newest `limit`, oldest first."""
        sql = "SELECT line, reason, text FROM rejections WHERE source = :source ORDER BY id DESC LIMIT :limit"
        with self._db.read() as connection:
            rows = run(connection, sql, source=source, limit=min(max(limit, 0), KEPT_REJECTIONS)).all()
        return [Rejection(*row) for row in reversed(rows)]

    def _update(self, source: str, changes: str, **values: object) -> None:
        with self._db.write(EVENTS_LOCK) as connection:
            source_row(connection, source)
            run(connection, f"UPDATE sources SET {changes} WHERE source = :source", source=source, **values)


def source_row(connection: Connection, source: str) -> Any:
    """The row, made if missing, with the last serial number of any source as `mark`."""
    sql = "SELECT *, (SELECT max(last_serial) FROM sources) AS mark FROM sources WHERE source = :source"
    if row := run(connection, sql, source=source).first():
        return row
    zeros = dict.fromkeys(("accepted", "rejected", "last_serial", "staged_weight"), 0)
    insert(connection, "sources", [{"source": source, "columns": "{}", **zeros}])
    return run(connection, sql, source=source).one()


def keep_rejections(connection: Connection, source: str, day: int, rejections: Sequence[Rejection]) -> None:
    rows = [
        {
            "source": source,
            "day": day,
            "line": rejection.line,
            "reason": storable(rejection.reason[:KEPT_CHARACTERS]),
            "text": storable(rejection.text[:KEPT_CHARACTERS]),
        }
        for rejection in rejections[-KEPT_REJECTIONS:]
    ]
    insert(connection, "rejections", rows)
    run(
        connection,
        "DELETE FROM rejections WHERE source = :source AND id <="
        " (SELECT id FROM rejections WHERE source = :source ORDER BY id DESC LIMIT 1 OFFSET :kept)",
        source=source, kept=KEPT_REJECTIONS,
    )  # fmt: skip
    run(
        connection,
        "UPDATE sources SET rejected = rejected + :n WHERE source = :source",
        source=source,
        n=len(rejections),
    )
