"""The life of an incident. A finding opens it, later findings on its entity join it, and recovery closes it.

Only this file changes an incident's state.
"""

from collections.abc import Sequence

from sqlmodel import Session, col, select

from ...catalog.durations import HOUR
from ..detect.detectors.threshold import THRESHOLD
from ..model.entity import Entity
from ..store.tables.runs import Incident, IncidentState, Presence, TrackedSignal, is_watched
from .project import Project

HOLD_WITHOUT_SIGNALS = HOUR
"""How long an incident stays open after its last finding, when it has no signal whose end would close it."""
IS_OPEN = col(Incident.state) == IncidentState.OPEN


def open_or_join(session: Session, entity: Entity, at: float, signals: Sequence[TrackedSignal]) -> Incident:
    """The incident for a new finding. A retry for signals that are already over joins theirs, even if it is closed."""
    if signals and all(row.presence is Presence.OVER and row.incident_id for row in signals):
        return session.get_one(Incident, signals[0].incident_id)
    incident = session.exec(select(Incident).where(IS_OPEN).filter_by(**entity._asdict())).first()
    incident = incident or Incident(label=entity.label, key=entity.key, opened_at=at, flagged_at=at)
    incident.flagged_at = max(incident.flagged_at, at)
    session.add(incident)
    session.flush()
    lasting = [row for row in signals if row.signal["kind"] != THRESHOLD]
    for row in lasting:
        row.incident_id = incident.id
    if not lasting:
        incident.held_until = max(incident.held_until, at + HOLD_WITHOUT_SIGNALS)
    return incident


def close_recovered(session: Session, project: Project, at: float) -> None:
    """Closes each open incident whose signals are all over."""
    if not (incidents := session.exec(select(Incident).where(IS_OPEN)).all()):
        return
    # A signal that no agent watches any more can never end, so it holds nothing open.
    lasting = select(TrackedSignal.incident_id).where(
        TrackedSignal.presence != Presence.OVER, is_watched(project.catalog)
    )
    ongoing = set(session.exec(lasting))
    for incident in incidents:
        if incident.id not in ongoing and at >= max(incident.held_until, incident.flagged_at):
            incident.state, incident.closed_at = IncidentState.CLOSED, at
            mark_changed(session, incident.id)


def mark_changed(session: Session, incident_id: int | None) -> None:
    """Has the incident's card drawn again."""
    if incident_id is not None:
        session.get_one(Incident, incident_id).version += 1
