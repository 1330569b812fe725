"""Muted entities, and the record of what each silence kept quiet."""

from sqlmodel import Session, select

from ..model.entity import Entity
from ..store.tables.runs import Silence

MOST_RECORDED = 500


def in_force(session: Session, now: float) -> dict[Entity, Silence]:
    return {silence.entity: silence for silence in session.exec(select(Silence).where(Silence.until > now))}


def record_hidden(silence: Silence, at: float, text: str) -> None:
    silence.hidden = [*silence.hidden[1 - MOST_RECORDED :], {"at": at, "text": text}]
