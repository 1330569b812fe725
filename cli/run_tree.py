"""Runs printed in order, each handoff under its parent."""

from collections.abc import Iterable
from datetime import datetime

from ..core.model.reasons import WokenBy
from ..core.report.rows import Row
from .output import emit, paragraph


def print_runs(rows: Iterable[Row], as_json: bool) -> None:
    for row in rows:
        if as_json:
            emit(row)
            continue
        when = datetime.fromisoformat(row["at"]).strftime("%b %d %H:%M")
        lead = f"{' ' * len(when)}  -> " if row["woken_by"] == WokenBy.HANDOFF else f"{when}  "
        lines = [
            f"{row['agent']} [{found['verdict'] or 'finding'}] {found['label']}={found['key']}: {found['headline']}"
            for found in row["findings"]
        ] or [f"{row['agent']} [{row['outcome'] or row['status']}] {row['reason']}"]
        for line in lines:
            paragraph(line, lead)
        for note in row["skipped_handoffs"]:
            paragraph(note, " " * len(when) + "  -> ")
