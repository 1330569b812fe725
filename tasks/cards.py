"""An incident's card: what broke and what to do, then how the agents got there."""

from collections.abc import Iterator
from itertools import count

from ..core.store.run_tables import FindingRecord, Run
from ..core.text.inert import markdown
from ..core.text.phrases import clock, counted
from ..core.watch.threads import Step, Thread
from ..core.watch.wording import TROUBLE, effort, lifetime, rerun_command, state_of, window
from .charts import chart_image
from .links import Links
from .markup import DOT, link, page, table

MOST_STEPS = 6
MOST_SIGNALS = 6
MOST_LINES = 40


def card(thread: Thread, links: Links) -> str:
    return page([*_head(thread, links), *_story(thread, links)])


def _head(thread: Thread, links: Links) -> Iterator[str]:
    finding = thread.finding
    yield f"## {markdown(finding.headline)}"
    if finding.next_step:
        yield f"**Next step:** {markdown(finding.next_step)}"
    if run := thread.unsettled:
        yield f"> **{markdown(state_of(run))}**" + (f": {markdown(run.reason)}" if run.reason else "")
    facts = [f"**{lifetime(thread.incident)}**", markdown(str(thread.entity), 120), thread.incident.name]
    yield DOT.join([*facts, link("All incidents", links.overview())])
    yield next((chart_image(signal.chart, signal.since) for signal in thread.signals if signal.chart), "")


def _story(thread: Thread, links: Links) -> Iterator[str]:
    steps, left_out = thread.shortened(MOST_STEPS)
    numbers, cited = count(1), set[str]()
    for step in steps:
        if step.has_tick:
            yield f"### {next(numbers)}. Tick"
            yield from _tick(step)
        verdict = step.findings[0].verdict if step.findings else step.run.status
        yield f"### {next(numbers)}. {step.title}" + (f": {markdown(verdict, 40)}" if verdict else "")
        for finding in step.findings:
            yield from _finding(finding, thread, cited)
        yield from _trouble(step.run)
        yield DOT.join([link(f"{markdown(step.run.agent)} run {step.run.name}", links.run(step.run)), *_notes(step)])
    if left_out:
        yield f"`prefect-triage show {thread.incident.name}` lists {counted(left_out, 'more run')}."


def _tick(step: Step) -> Iterator[str]:
    yield f"{markdown(step.run.trigger)} looked at {window(step.run)}."
    signals = step.signals
    lines = [f"- {markdown(signal.text, 400)}" for signal in signals[:MOST_SIGNALS]]
    lines += [f"- and {counted(len(signals) - MOST_SIGNALS, 'more signal')}"] if len(signals) > MOST_SIGNALS else []
    yield "\n".join(lines)


def _finding(finding: FindingRecord, thread: Thread, cited: set[str]) -> Iterator[str]:
    yield _paragraph(finding.summary)
    if finding is not thread.finding and finding.next_step and finding.next_step != thread.finding.next_step:
        yield f"Next step then: {markdown(finding.next_step)}"
    # The root cause's evidence shows beside the root cause, even where triage cited it first.
    leading = set[str]() if finding is thread.finding else {event["id"] for event in thread.finding.evidence}
    if events := [event for event in finding.evidence if event["id"] not in cited | leading]:
        cited.update(event["id"] for event in events)
        rows = [
            (markdown(event["id"]), clock(event["at"]).replace(" ", "&nbsp;"), markdown(event["text"], 400))
            for event in sorted(events, key=lambda event: event["at"])
        ]
        yield table(("Evidence", "Time", "Line"), rows)


def _trouble(run: Run) -> Iterator[str]:
    if run.reason:
        yield markdown(run.reason)
    if run.partial_note:
        yield f"**Partial note:** {_paragraph(run.partial_note)}"
    if run.status in TROUBLE:
        yield f"To run it again: `{rerun_command(run)}`"


def _notes(step: Step) -> list[str]:
    return [markdown(note) for note in (effort(step.run), *step.notes)]


def _paragraph(text: str) -> str:
    lines = [markdown(line) for line in text.splitlines() if line.strip()]
    return "<br>".join(lines[:MOST_LINES] + ["…"] * (len(lines) > MOST_LINES))
