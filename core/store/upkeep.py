"""What each tick does for the store: sealing, building the rollups of a changed catalog, and retention."""

from collections.abc import Collection
from typing import Any

import orjson
from sqlalchemy import Connection

from ...catalog.durations import HOUR, MINUTE
from ...catalog.schema import Retention
from .columns import MICROS, TIME
from .database import Database
from .rollups import all_rollups, build, is_current, register
from .sql import EVENTS_LOCK, run
from .staging import staged
from .writer import day_of, seal

TIDY_WEIGHT = 1024
"""Less than this is quicker to read where it is staged than to seal."""
DELETED_AT_ONCE = 2_000
"""Rows of chunks or segments in one transaction, so that ingest can go on in between."""


def maintain(db: Database, wanted: Collection[tuple[str, str]], retention: Retention, now: float) -> None:
    """One read when there is nothing to do."""
    today = day_of(now)
    keep_from = {
        "events": day_of(now - retention.events),
        "hours": day_of(now - max(retention.rollups, retention.events)),
    }
    with db.read() as connection:
        rollups, untidy = all_rollups(connection), _untidy(connection, today)
        expired = _has_expired(connection, keep_from)
    if untidy or not is_current(rollups, wanted, today):
        with db.write(EVENTS_LOCK) as connection:
            rollups = register(connection, wanted, today)
            for state in _untidy(connection, today):
                seal(connection, state.source, day_of(state.last_arrival), wanted)
    if expired or untidy:
        _expire(db, keep_from)
    for name in wanted:
        if rollups[name].built_to < rollups[name].backlog_to:
            build(db, name)


def _untidy(connection: Connection, today: int) -> list[Any]:
    states = run(connection, "SELECT source, staged_weight, last_arrival FROM sources WHERE staged_weight > 0")
    return [state for state in states if state.staged_weight >= TIDY_WEIGHT or day_of(state.last_arrival) < today]


_EXPIRED = {
    "segments": f"day < :hours OR (day < :events AND step = {MINUTE})",
    "rejections": "day < :events",
    "chunks": "day < :events",
}


def _has_expired(connection: Connection, keep_from: dict[str, int]) -> bool:
    checks = (f"EXISTS (SELECT 1 FROM {table} WHERE day < :events AND ({rule}))" for table, rule in _EXPIRED.items())
    return bool(run(connection, f"SELECT {' OR '.join(checks)}", **keep_from).scalar())


def _expire(db: Database, keep_from: dict[str, int]) -> None:
    with db.read() as connection:
        if not _has_expired(connection, keep_from):
            return
    # Receipts go first: if this is cut short, what remains of the rest brings the next tick back here.
    with db.write(EVENTS_LOCK) as connection:
        run(connection, "DELETE FROM receipts WHERE day < :events", **keep_from)
    for table, rule in _EXPIRED.items():
        sql = f"DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE {rule} LIMIT {DELETED_AT_ONCE})"
        deleted = DELETED_AT_ONCE
        while deleted == DELETED_AT_ONCE:
            with db.write(EVENTS_LOCK) as connection:
                deleted = run(connection, sql, **keep_from).rowcount
    with db.write(EVENTS_LOCK) as connection:
        _forget(connection, keep_from["hours"])
    while db.is_sqlite and _give_back_space(db):
        pass


def _give_back_space(db: Database) -> bool:
    """A day's worth of free pages is soon filled again. Much more, as after `retention` was cut, shrinks the file."""
    with db.write(EVENTS_LOCK) as connection:
        free, pages = (run(connection, f"PRAGMA {count}").scalar_one() for count in ("freelist_count", "page_count"))
        if free * 4 <= pages:
            return False
        for _ in range(min(free, DELETED_AT_ONCE)):
            connection.exec_driver_sql("PRAGMA incremental_vacuum(1)").close()  # Python runs one step of it at a time
        return run(connection, "PRAGMA freelist_count").scalar_one() < free


def _forget(connection: Connection, first_day: int) -> None:
    """Narrows each source's extent and columns to what is left."""
    earliest = (
        "SELECT min(first_at) FROM (SELECT first_at FROM chunks WHERE source = :source UNION ALL"
        " SELECT first_at FROM segments JOIN rollups ON rollups.id = segments.rollup"
        f" WHERE source = :source AND step = {HOUR} AND kind = 'events') AS kept"
    )
    for state in run(connection, "SELECT * FROM sources WHERE first_at IS NOT NULL").all():
        kept = [run(connection, earliest, source=state.source).scalar()]
        kept += [min(delivery.columns[TIME]) for delivery in staged(connection, state.source)]
        first = min((moment / MICROS for moment in kept if moment is not None), default=None)
        span = (None, None) if first is None else (max(first, state.first_at), state.last_at)
        columns = orjson.dumps({name: day for name, day in orjson.loads(state.columns).items() if day >= first_day})
        sql = "UPDATE sources SET first_at = :first, last_at = :last, columns = :columns WHERE source = :source"
        run(connection, sql, source=state.source, first=span[0], last=span[1], columns=columns.decode())
