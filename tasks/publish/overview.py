"""The project's overview: incidents, then whatever could hide one."""

from collections.abc import Iterator, Sequence

from sqlmodel import Session

from ...core.report.health import agent_health, source_health, unreviewed, why_waiting
from ...core.report.incident_view import IncidentView, count_incidents, latest_incidents
from ...core.report.wording import lifetime, state_of
from ...core.rules.incidents import IS_OPEN
from ...core.rules.project import Project
from ...core.rules.silences import in_force
from ...core.store.tables.runs import IncidentState, read_session
from ...core.text.escaping import markdown
from ...core.text.format import clock, counted
from .links import Links
from .markup import link, page, small, table

MOST_OPEN, MOST_CLOSED, MOST_UNREVIEWED = 50, 10, 15


def overview(project: Project, links: Links, now: float) -> str:
    """The page shows no ages or countdowns, so a quiet tick leaves it unchanged and need not upload it."""
    sources = [(markdown(each.source.name), markdown(each.state, 400)) for each in source_health(project, now)]
    with read_session(project.db) as session:
        agents = [
            (markdown(each.agent.name), f"{each.runs} of {each.cap}", each.spend, markdown(each.state))
            for each in agent_health(session, project, now)
        ]
        return page(
            [
                "## What the agents found",
                *_incidents(session, links),
                *_unreviewed(session, project),
                *_silences(session, project, now),
                "### Agents",
                table(("Agent", "Runs in 24h", "Spend", "State"), agents),
                "### Sources",
                table(("Source", "State"), sources),
                small(["This page changes only while ticks run. `prefect-triage status` says whether they do."]),
            ]
        )


def _incidents(session: Session, links: Links) -> Iterator[str]:
    for title, where, most in (("open", IS_OPEN, MOST_OPEN), ("closed", ~IS_OPEN, MOST_CLOSED)):
        total = count_incidents(session, where)
        if total or title == "open":
            yield f"### {counted(total, f'{title} incident')}" if total else "### No open incident"
        yield from _cards(latest_incidents(session, where, limit=most), links)
        if total > most:
            yield f"`prefect-triage findings` lists the other {total - most:,}."


def _cards(views: Sequence[IncidentView], links: Links) -> Iterator[str]:
    for view in views:
        finding, incident = view.finding, view.incident
        lines = [link(f"**{markdown(finding.headline)}**", links.card(incident.id))]
        if incident.state is IncidentState.OPEN and finding.next_step:
            lines.append(f"Next step: {markdown(finding.next_step, 300)}")
        facts = [markdown(str(incident.entity), 120), lifetime(incident), incident.name]
        if run := view.unsettled:
            facts.append(f"**{markdown(state_of(run))}**")
        yield "<br>".join([*lines, small(facts)])


def _unreviewed(session: Session, project: Project) -> Iterator[str]:
    waiting = unreviewed(session, project)
    yield "### Unreviewed signals"
    if not waiting:
        yield "None."
    else:
        rows = [
            (markdown(str(row.entity), 120), markdown(row.signal["text"], 300), markdown(why_waiting(row)))
            for row in waiting[:MOST_UNREVIEWED]
        ]
        yield table(("Entity", "Signal", "Why it waits"), rows)
        if len(waiting) > MOST_UNREVIEWED:
            yield f"These are the worst of {len(waiting):,}. `prefect-triage status --json` lists them all."


def _silences(session: Session, project: Project, now: float) -> Iterator[str]:
    if silences := in_force(session, project, now):
        yield "### Silenced"
        rows = [(markdown(str(entity)), clock(each.until), markdown(each.reason)) for entity, each in silences.items()]
        yield table(("Entity", "Until", "Reason"), rows)
