"""The database that each release leaves for later ones. At a release, in `tests/`: `python -m support.released`."""

import gzip
import json
import tempfile
from importlib.metadata import version
from pathlib import Path

from sqlmodel import select

from prefect_triage.core.store.query.selection import Selection
from prefect_triage.core.store.tables.runs import QueuedMessage, Silence, Spend, read_session, write_session
from support.timelines import Timeline, chain, minute

CATALOG = chain()
WEB = Selection(("web",))


def contents(shop):
    events, whole = shop.project.events, (minute(0), minute(180))
    stored = [
        frame.event(row) for frame in events.scan(Selection(("web", "findings")), *whole) for row in range(len(frame))
    ]
    with read_session(shop.project.db) as session:
        rules = [row.model_dump() for table in (Silence, QueuedMessage, Spend) for row in session.exec(select(table))]
    return {
        "runs": shop.runs(),
        "cards": shop.cards(),
        "rules": rules,
        "rollups": [events.counts(WEB, "status", *whole), events.counts(WEB, "service", minute(61), minute(141))],
        "events": [
            {"id": event.id, "at": event.at, "text": event.text, **event.labels, **event.numbers}
            for event in sorted(stored, key=lambda event: int(event.id[2:]))[::40]
        ],
        "totals": [{"events": len(stored)}],
    }


def write_release(folder):
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "released.db"
        shop = Timeline(CATALOG | {"database": str(file)}, watch_from=120)
        history = [{"at": at / 40, "service": "checkout", "status": "200", "ms": 20.0 + at % 7} for at in range(5600)]
        shop.post([event | {"text": f"GET /cart/{n} ✓", "id": str(n)} for n, event in enumerate(history)])
        shop.project.events.maintain(minute(140))
        shop.traffic(140, 150)
        shop.traffic(140, 150, status="500", per_minute=8)
        shop.ticks(130, 150)
        with write_session(shop.project.db) as session:
            session.add(Silence(label="service", key="legacy", reason="known", created_at=minute(0), until=minute(900)))
            session.add(Spend(agent="rca", day=20514, cost_usd=0.25))
        name = version("prefect-triage")
        (folder / f"{name}.json").write_text(json.dumps(contents(shop), indent=1) + "\n")
        shop.project.db.close()
        (folder / f"{name}.db.gz").write_bytes(gzip.compress(file.read_bytes(), mtime=0))


if __name__ == "__main__":
    write_release(Path(__file__).parents[1] / "core/store/released")
