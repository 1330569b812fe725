"""`silence`: mute an entity, list the silences, or lift one."""

import time
from typing import Annotated

from cyclopts import Parameter
from sqlmodel import col, select

from ...catalog.errors import UsageError
from ...core.model.entity import Entity
from ...core.report.rows import Row
from ...core.rules.project import Project
from ...core.rules.records import number_in
from ...core.rules.silences import in_force
from ...core.store.tables.runs import Silence, read_session, write_session
from ...core.text.escaping import one_line
from ...core.text.format import clock, counted, iso
from ...core.text.masking import mask
from ..options import COMMON, LATEST_TIME, Common, parse_span
from ..output import emit, paragraph, say, warn
from .findings import parse_entity

ENDED_SHOWN = 10


def silence(
    entity: Annotated[str | None, Parameter(help="Such as service=checkout. Without one, list the silences.")] = None,
    /,
    *,
    duration: Annotated[str | None, Parameter(name="--for", help="How long. Default: 1h.")] = None,
    reason: Annotated[str, Parameter(help="Why, for whoever finds it.")] = "",
    lift: Annotated[bool, Parameter(help="End the silence of this entity, or with this id.")] = False,
    common: Common = COMMON,
) -> None:
    """Mute an entity for a time. Its signals wake no agent and page no one, and are still recorded."""
    if entity is None and (lift or duration or reason):
        raise UsageError("name the entity, as in `prefect-triage silence service=checkout --for 2h`")
    if lift and duration:
        raise UsageError("give either --lift or --for")
    project, now = common.open(), time.time()
    if entity is None:
        silences = _listed(project, now)
    elif lift:
        silences = [_lift(project, entity, now)]
    else:
        silences = [_mute(project, parse_entity(entity), now + parse_span(duration or "1h", "--for"), reason, now)]
    for each in silences:
        emit(silence_row(each)) if common.json else print_silence(each)
    if not silences and not common.json:
        say("Nothing is silenced.")


def _listed(project: Project, now: float) -> list[Silence]:
    with read_session(project.db) as session:
        ended = select(Silence).where(Silence.until <= now).order_by(col(Silence.until).desc()).limit(ENDED_SHOWN)
        return [*in_force(session, now).values(), *session.exec(ended)]


def _mute(project: Project, entity: Entity, until: float, reason: str, now: float) -> Silence:
    """A second silence of an entity replaces the end of the first."""
    if until >= LATEST_TIME:
        raise UsageError("--for is too long")
    if not project.events.has_value(*entity):
        warn(f"No event carries {entity} yet. If that is a slip, add --lift in place of --for.")
    with write_session(project.db) as session:
        new = Silence(label=entity.label, key=entity.key, reason="", created_at=now, until=until)
        muted = in_force(session, now).get(entity, new)
        muted.until, muted.reason = until, one_line(mask(reason), 500) or muted.reason
        session.add(muted)
    return muted


def _lift(project: Project, name: str, now: float) -> Silence:
    with write_session(project.db) as session:
        for entity, muted in in_force(session, now).items():
            if name.strip() == str(entity) or number_in(name, "s") == muted.id:
                muted.until = now
                return muted
    raise UsageError(f"{name!r} is not silenced; `prefect-triage silence` lists what is")


def silence_row(muted: Silence) -> Row:
    return {
        "id": muted.name,
        "label": muted.label,
        "key": muted.key,
        "status": "active" if muted.until > time.time() else "ended",
        "reason": muted.reason,
        "created_at": iso(muted.created_at),
        "until": iso(muted.until),
        "hidden": [{"at": iso(entry["at"]), "text": entry["text"]} for entry in muted.hidden],
    }


def print_silence(muted: Silence, *, in_full: bool = False) -> None:
    state = "is silenced until" if muted.until > time.time() else "was silenced until"
    why = f": {muted.reason}" if muted.reason else ""
    paragraph(f"{one_line(str(muted.entity))} {state} {clock(muted.until)}{why}", f"{muted.name:<4} ")
    if in_full:
        for entry in muted.hidden:
            paragraph(one_line(entry["text"], 500), f"     {clock(entry['at'])}  ")
        if not muted.hidden:
            say("     It has hidden nothing.")
    elif muted.hidden:
        say(f"     It hid {counted(len(muted.hidden), 'signal')}: prefect-triage show {muted.name}")
