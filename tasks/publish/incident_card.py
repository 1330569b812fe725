"""An incident's card: what broke and what to do, then how the agents got there."""

from collections.abc import Iterator
from itertools import count

from ...core.model.reasons import UNCONCLUDED
from ...core.report.chart_data import chart_of
from ...core.report.incident_view import IncidentView, Step
from ...core.report.wording import effort, lifetime, rerun_command, state_of, window
from ...core.rules.project import Project
from ...core.rules.records import load_diagnosis
from ...core.store.tables.runs import FindingRecord, Run
from ...core.text.escaping import markdown
from ...core.text.format import clock, counted
from ...core.text.log_templates import gist
from .chart import chart_image
from .diagnosis_blocks import cause_blocks, paragraphs
from .links import Links
from .markup import DOT, link, page, small, table

MOST_STEPS = 6
MOST_SIGNALS = 6


def card(view: IncidentView, links: Links) -> str:
    return page([*_head(view, links), *_story(view, links)])


def _head(view: IncidentView, links: Links) -> Iterator[str]:
    yield f"## {markdown(view.headline)}"
    if view.next_step:
        yield f"**Next step:** {markdown(view.next_step)}"
    if run := view.unsettled:
        yield f"> **{markdown(state_of(run))}**" + (f": {markdown(run.reason)}" if run.reason else "")
    facts = [f"**{lifetime(view.incident)}**", markdown(str(view.incident.entity), 120), view.incident.name]
    yield DOT.join([*facts, link("All incidents", links.overview())])
    yield from cause_blocks(load_diagnosis(view.finding), links)
    yield next(filter(None, _charts(view, links.project)), "")


def _charts(view: IncidentView, project: Project) -> Iterator[str]:
    """The charts of the newest finding come first, and among them that of the worst signal."""
    for step in reversed(view.steps):
        for signal in step.signals if step.findings else ():
            if chart := chart_of(project, step.run.trigger, signal):
                yield chart_image(chart, signal.since)


def _story(view: IncidentView, links: Links) -> Iterator[str]:
    steps, left_out = view.shortened(MOST_STEPS)
    numbers, cited = count(1), set[str]()
    for step in steps:
        if step.has_tick:
            yield f"### {next(numbers)}. Tick"
            yield from _tick(step)
        yield f"### {next(numbers)}. {markdown(step.title, 60)}"
        for finding in step.findings:
            yield from _finding(finding, view, step, cited)
        yield from _ending(step.run)
        name = link(f"{markdown(step.run.agent)} run {step.run.name}", links.run(step.run))
        yield small([name, *(markdown(note) for note in (effort(step.run), *step.notes))])
    if left_out:
        yield f"`prefect-triage show {view.incident.name}` lists {counted(left_out, 'more run')}."


def _tick(step: Step) -> Iterator[str]:
    yield f"{markdown(step.run.trigger)} looked at {window(step.run)}."
    signals = step.signals
    lines = [f"- {markdown(signal.text, 400)}" for signal in signals[:MOST_SIGNALS]]
    lines += [f"- and {counted(len(signals) - MOST_SIGNALS, 'more signal')}"] if len(signals) > MOST_SIGNALS else []
    yield "\n".join(lines)


def _finding(finding: FindingRecord, view: IncidentView, step: Step, cited: set[str]) -> Iterator[str]:
    yield paragraphs(view.note(step, finding))
    # The root cause's evidence shows beside the root cause, even where triage cited it first.
    leading = set[str]() if finding is view.finding else {event["id"] for event in view.finding.evidence}
    if events := [event for event in finding.evidence if event["id"] not in cited | leading]:
        cited.update(event["id"] for event in events)
        rows = [
            (
                f"{markdown(event['id'])}<br><sub>{clock(event['at']).replace(' ', '&nbsp;')}</sub>",
                f"<samp>{markdown(gist(event['text']), 400)}</samp>",
            )
            for event in sorted(events, key=lambda event: event["at"])
        ]
        yield table(("Evidence", "Line"), rows)


def _ending(run: Run) -> Iterator[str]:
    if run.reason:
        yield markdown(run.reason)
    if run.partial_note:
        yield f"**Partial note:** {paragraphs(run.partial_note)}"
    if run.status in UNCONCLUDED:
        yield f"To run it again: `{rerun_command(run)}`"
