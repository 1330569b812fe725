"""`silence`: mute an entity, list the silences, or lift one."""

import math
import time
from typing import Annotated

from cyclopts import Parameter
from sqlmodel import col, select

from ...catalog.errors import UsageError, nearest, unknown
from ...catalog.sources import WHOLE_SOURCE
from ...core.model.entity import Entity
from ...core.report.rows import Row
from ...core.rules.project import Project
from ...core.rules.records import number_in
from ...core.rules.silences import Coverage, entity_labels, in_force
from ...core.store.query.selection import Selection
from ...core.store.tables.runs import Silence, read_session, write_session
from ...core.text.escaping import one_line
from ...core.text.format import clock, counted, iso
from ...core.text.masking import mask
from ..options import COMMON, LATEST_TIME, Common, parse_span
from ..output import emit, paragraph, say, warn
from .findings import parse_entity

ENDED_SHOWN = 10
COVERED_SHOWN = 20


def silence(
    entity: Annotated[str | None, Parameter(help="Such as service=checkout. Without one, list the silences.")] = None,
    /,
    *,
    duration: Annotated[str | None, Parameter(name="--for", help="How long. Default: 1h.")] = None,
    reason: Annotated[str, Parameter(help="Why, for whoever finds it.")] = "",
    lift: Annotated[bool, Parameter(help="End the silence of this entity, or with this id.")] = False,
    common: Common = COMMON,
) -> None:
    """Mute an entity for a time. Its signals wake no agent and page no one, and are still recorded.

    Any other label, such as flow=hourly, mutes the entities whose events carry it.
    """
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
        until = now + parse_span(duration or "1h", "--for")
        silences = [_mute(project, parse_entity(project, entity), until, reason, now)]
    for each in silences:
        covered = Coverage(project, each.entity, each.created_at, now).others() if each.until > now else []
        names = [str(entity) for entity in covered]
        if common.json:
            emit(silence_row(each) | {"covers": names})
            continue
        print_silence(each)
        if names:
            more = f", and {len(names) - COVERED_SHOWN:,} more" if len(names) > COVERED_SHOWN else ""
            paragraph(f"It covers {', '.join(one_line(name, 100) for name in names[:COVERED_SHOWN])}{more}.", " " * 5)
    if not silences and not common.json:
        say("Nothing is silenced.")


def _listed(project: Project, now: float) -> list[Silence]:
    with read_session(project.db) as session:
        ended = select(Silence).where(Silence.until <= now).order_by(col(Silence.until).desc()).limit(ENDED_SHOWN)
        return [*in_force(session, project, now).values(), *session.exec(ended)]


def _mute(project: Project, entity: Entity, until: float, reason: str, now: float) -> Silence:
    """A second silence of an entity replaces the end of the first."""
    if until >= LATEST_TIME:
        raise UsageError("--for is too long")
    _check_name(project, entity, now)
    with write_session(project.db) as session:
        new = Silence(label=entity.label, key=entity.key, reason="", created_at=now, until=until)
        muted = in_force(session, project, now).named.get(entity, new)
        muted.until, muted.reason = until, one_line(mask(reason), 500) or muted.reason
        session.add(muted)
    return muted


def _check_name(project: Project, named: Entity, now: float) -> None:
    """Refuses a silence that can cover nothing. An entity that has sent nothing yet can be silenced, with a warning."""
    catalog, (label, key) = project.catalog, named
    sources, naming = tuple(source.name for source in catalog.sources), entity_labels(catalog)
    declared = {each.name for source in catalog.sources for each in source.labels if each.type != "number"}
    if label not in (labels := {*naming, *declared, *project.events.label_names(sources)}):
        raise UsageError(unknown("label", label, labels))
    if label == WHOLE_SOURCE and key in sources:
        return
    if project.events.has_value(label, key) if label in naming else Coverage(project, named, now, now).others():
        return
    if label == WHOLE_SOURCE:
        raise UsageError(unknown("source", key, sources))
    values = {value.lower(): value for value in project.events.counts(Selection(sources), label, -math.inf, math.inf)}
    meant = values.get(nearest(key, values) or "", key)
    hint = f" Did you mean {one_line(f'{label}={meant}')}?" if meant != key else ""
    if label in naming:
        warn(f"No event carries {named} yet.{hint} If that is a slip, add --lift in place of --for.")
        return
    ways = " or ".join(f"{name}=NAME" for name in sorted(naming - {WHOLE_SOURCE}) or naming)
    raise UsageError(
        f"no entity's latest events carry {named}, so this would silence nothing.{hint} "
        f"To silence an entity that has sent nothing yet, name it as {ways}."
    )


def _lift(project: Project, name: str, now: float) -> Silence:
    named = parse_entity(project, name) if "=" in name else None
    with write_session(project.db) as session:
        for entity, muted in in_force(session, project, now).items():
            if entity == named or number_in(name, "s") == muted.id:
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
