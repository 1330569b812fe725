"""One card per entity: opened by a flag, shared by later ones, closed on recovery."""

from collections.abc import Sequence

from sqlmodel import Session, col, select

from ...catalog.durations import HOUR
from ...catalog.schema import Catalog
from ..detect.detectors.threshold import THRESHOLD
from ..model.entity import Entity
from ..store.tables.runs import Incident, TrackedSignal

HOLD_WITHOUT_SIGNALS = HOUR


def flag(session: Session, entity: Entity, at: float, signals: Sequence[TrackedSignal]) -> Incident:
    """Puts a flag on the entity's open card, or opens one. A retry for signals that are over stays on their card."""
    if signals and all(row.ended and row.incident_id for row in signals):
        return session.get_one(Incident, signals[0].incident_id)
    open_card = select(Incident).filter_by(label=entity.label, key=entity.key, closed_at=None)
    incident = session.exec(open_card).first() or Incident(
        label=entity.label, key=entity.key, opened_at=at, flagged_at=at
    )
    incident.flagged_at = max(incident.flagged_at, at)
    session.add(incident)
    session.flush()
    lasting = [row for row in signals if row.signal["kind"] != THRESHOLD]
    for row in lasting:
        row.incident_id = incident.id
    if not lasting:
        incident.held_until = max(incident.held_until, at + HOLD_WITHOUT_SIGNALS)
    return incident


def touch(session: Session, incident_id: int | None) -> None:
    """Its card must be drawn again."""
    if incident_id is not None:
        session.get_one(Incident, incident_id).version += 1


def close_recovered(session: Session, catalog: Catalog, at: float) -> None:
    cards = session.exec(select(Incident).filter_by(closed_at=None)).all()
    if not cards:
        return
    # A signal that no agent watches any more can never end, so it holds nothing open.
    watching = {(trigger.name, agent.name) for trigger in catalog.triggers for agent in catalog.agents_on(trigger)}
    live = select(TrackedSignal.incident_id, TrackedSignal.trigger, TrackedSignal.agent).where(
        ~col(TrackedSignal.ended)
    )
    ongoing = {incident_id for incident_id, trigger, agent in session.exec(live) if (trigger, agent) in watching}
    for incident in cards:
        if incident.id not in ongoing and at >= max(incident.held_until, incident.flagged_at):
            incident.closed_at = at
            incident.version += 1
