"""`findings`: the incident cards."""

from typing import Annotated

from cyclopts import Parameter, validators
from sqlmodel import col, func, select

from ...core.model.entity import Entity
from ...core.report.incident_view import Thread, latest_threads
from ...core.report.rows import card_row, incidents_of
from ...core.report.unreviewed import unreviewed
from ...core.report.wording import lifetime, state_of
from ...core.store.tables.runs import Incident, looking
from ...core.text.escaping import one_line
from ...core.text.format import counted
from ..options import COMMON, Common, parse_pair
from ..output import emit, paragraph, say

SHOWN = 20

EntityOption = Annotated[str | None, Parameter(help="Only this entity, such as service=checkout.")]
Limit = Annotated[
    int | None,
    Parameter(
        help=f"How many. Default: {SHOWN}, or all with --json.", validator=validators.Number(gte=1, lte=1_000_000_000)
    ),
]


def parse_entity(text: str) -> Entity:
    return Entity(*parse_pair(text, "label=value, such as service=checkout"))


def findings(
    *,
    entity: EntityOption = None,
    open: Annotated[bool, Parameter(help="Only open incidents.")] = False,
    limit: Limit = None,
    common: Common = COMMON,
) -> None:
    """List the incidents: open ones, worst first, then closed ones, newest first."""
    where = incidents_of(parse_entity(entity) if entity else None) + (
        [col(Incident.closed_at).is_(None)] if open else []
    )
    project = common.open()
    with looking(project.db) as session:
        threads = latest_threads(session, *where, limit=limit or (None if common.json else SHOWN))
        total = session.exec(select(func.count()).select_from(Incident).where(*where)).one()
        waiting = len(unreviewed(session, project))
    if common.json:
        for thread in threads:
            emit(card_row(thread))
        return
    for thread in threads:
        print_head(thread)
        say()
    if not threads:
        say(f"No {'open ' * open}incident{f' for {entity}' if entity else ''}.")
    elif total > len(threads):
        say(f"{len(threads)} of {total:,} incidents; --limit shows more.")
    if waiting:
        paragraph(f"{counted(waiting, 'unreviewed signal')}: `prefect-triage status` lists them.")
    elif threads:
        say(f"`prefect-triage show {threads[0].incident.name}` shows one in full.")
    else:
        say("`prefect-triage status` says whether the watch can see.")


def print_head(thread: Thread) -> None:
    """What broke and what to do."""
    lead = f"{thread.incident.name:<4} "
    indent = " " * len(lead)
    paragraph(f"{one_line(str(thread.entity))}  ({lifetime(thread.incident)})", lead)
    paragraph(thread.finding.headline, indent)
    if thread.finding.next_step:
        paragraph(thread.finding.next_step, f"{indent}Next: ")
    if run := thread.unsettled:
        paragraph(f"{state_of(run)} ({run.name})" + (f": {run.reason}" if run.reason else ""), f"{indent}Note: ")
