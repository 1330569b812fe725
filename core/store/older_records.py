"""Masks, once, the text that release 0.1.0 copied out of events: findings, signals, evidence, runs and rejected lines.

These rows are rewritten, not masked as they are read, because the rules look them up by their entity's key.
"""

from typing import Any, cast

from sqlalchemy import JSON, Connection, MetaData, Table, Text, select

from ..text.masking import Masker
from .database import Database
from .events.maskers import Maskers
from .sql import run

_TABLES = ("run", "finding", "incident", "tracked_signal", "silence", "rejections")
_ROWS_AT_ONCE = 200


def mask_older_records(db: Database, maskers: Maskers) -> None:
    if not maskers.has_older_records:
        return
    with db.write("rules") as connection:
        # No row matches if another process has done the work in the meantime.
        sql = "UPDATE masking SET has_older_records = FALSE WHERE has_older_records"
        for name in _TABLES if run(connection, sql).rowcount else ():
            _mask_table(connection, Table(name, MetaData(), autoload_with=connection), maskers)


def _mask_table(connection: Connection, table: Table, maskers: Maskers) -> None:
    names = [column.name for column in table.columns if isinstance(column.type, Text | JSON)]
    page, last = select(table).order_by(table.c.id).limit(_ROWS_AT_ONCE), 0
    while rows := connection.execute(page.where(table.c.id > last)).mappings().all():
        last = rows[-1]["id"]
        for row in rows:
            masker = maskers.of(row.get("source", ""))
            if changes := {name: new for name in names if (new := _masked(row[name], masker)) != row[name]}:
                connection.execute(table.update().where(table.c.id == row["id"]).values(changes))
                if incident := row.get("incident_id"):  # Its card is drawn again.
                    run(connection, "UPDATE incident SET version = version + 1 WHERE id = :id", id=incident)


def _masked(value: object, masker: Masker) -> object:
    if isinstance(value, list):
        return [_masked(each, masker) for each in cast(list[Any], value)]
    if isinstance(value, dict):
        return {key: _masked(each, masker) for key, each in cast(dict[str, Any], value).items()}
    return masker.text(value) if isinstance(value, str) else value
