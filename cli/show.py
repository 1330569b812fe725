"""`show`: one incident, run or silence in full."""

from collections.abc import Sequence
from typing import Annotated, Any

from cyclopts import Parameter
from sqlmodel import Session, col, select

from ..catalog.errors import UsageError
from ..core.signals.signal import Signal
from ..core.store.run_tables import FindingRecord, Incident, Run, Silence, looking
from ..core.text.inert import one_line
from ..core.text.phrases import clock, counted, number
from ..core.text.sparklines import sparkline
from ..core.watch.records import entity_of, find_run, number_in, subject_of
from ..core.watch.reports import Row, card_row, run_row
from ..core.watch.threads import Step, latest_threads, steps_of
from ..core.watch.wording import TROUBLE, effort, outcome, rerun_command, window
from .findings import print_head
from .options import COMMON, Common
from .output import emit, paragraph, say
from .silence import print_hidden, silence_row

INDENT = "   "


def show(
    id: Annotated[str, Parameter(help="An incident (i3), a run (r12) or a silence (s2).")],
    /,
    *,
    transcript: Annotated[bool, Parameter(help="Also what the model saw and said.")] = False,
    common: Common = COMMON,
) -> None:
    """Show an incident's thread in order, one run, or what a silence hid."""
    shows = {"i": _show_incident, "r": _show_run, "s": _show_silence}
    if not (chosen := shows.get(id.strip()[:1].lower())):
        raise UsageError(f"{id!r} is not an id; write i3 for an incident, r12 for a run or s2 for a silence")
    with looking(common.open().db) as session:
        chosen(session, id, transcript, common.json)


def _show_incident(session: Session, name: str, transcript: bool, as_json: bool) -> None:
    threads = latest_threads(session, Incident.id == (number_in(name, "i") or 0))
    if not threads:
        raise UsageError(f"there is no incident {name!r}; `prefect-triage findings` lists them")
    (thread,) = threads
    if as_json:
        emit(card_row(thread) | {"runs": [_row(step, transcript) for step in thread.steps]})
        return
    print_head(thread)
    for step in thread.steps:
        _print_step(step, step.signals if step.has_tick else [], step.notes, transcript)


def _show_run(session: Session, name: str, transcript: bool, as_json: bool) -> None:
    (step,) = steps_of(session, [find_run(session, name)])
    if as_json:
        emit(_row(step, transcript))
        return
    run, alone = step.run, Step(step.run, [])
    about = f" for {one_line(str(entity))}" if (entity := subject_of(run)) else ""
    paragraph(f"{run.agent}{about}: {outcome(run)}", f"{run.name}  ")
    children = session.exec(select(Run.id).where(Run.parent_id == run.id).order_by(col(Run.id)))
    incidents = {run.incident_id, *(finding.incident_id for finding in step.findings)}
    facts = {
        "Woken by": run.woken_by,
        "Rerun of": run.rerun_of and f"r{run.rerun_of}",
        "Parent": run.parent_id and f"r{run.parent_id}",
        "Children": ", ".join(f"r{child}" for child in children),
        "Incident": ", ".join(f"i{each}" for each in sorted(filter(None, incidents))),
        "Flow run": run.flow_run_id,
    }
    for label, value in facts.items():
        if value:
            paragraph(str(value), f"{INDENT}{label:<10}")
    _print_step(step, alone.signals, run.results, transcript, alone=True)


def _show_silence(session: Session, name: str, _transcript: bool, as_json: bool) -> None:
    if not (found := session.get(Silence, number_in(name, "s") or 0)):
        raise UsageError(f"there is no silence {name!r}; `prefect-triage silence` lists them")
    emit(silence_row(found)) if as_json else print_hidden(found)


def _row(step: Step, transcript: bool) -> Row:
    conversation = {"briefing": step.run.briefing, "transcript": step.run.transcript} if transcript else {}
    return run_row(step.run, step.findings) | {"signals": step.run.signals} | conversation


def _print_step(
    step: Step, signals: Sequence[Signal], notes: Sequence[str], transcript: bool, *, alone: bool = False
) -> None:
    """`alone`: no card stands above it to give the headline and next step."""
    run = step.run
    if step.has_tick or signals:
        say(f"\nTick: {run.trigger}, {window(run)}")
        for signal in signals:
            _print_signal(signal, with_entity=alone)
    verdict = step.findings[0].verdict if step.findings else outcome(run)
    say(f"\n{step.title}: {one_line(verdict or 'finding', 40)} ({run.agent}, {run.name})")
    for finding in step.findings:
        _print_finding(finding, alone)
    if run.reason:
        paragraph(run.reason, INDENT)
    if run.partial_note:
        paragraph(run.partial_note, f"{INDENT}Partial note: ")
    if run.status in TROUBLE:
        say(f"{INDENT}To run it again: {rerun_command(run)}")
    for note in (*notes, effort(run)):
        paragraph(one_line(note, 500), f"{INDENT}- ")
    if transcript:
        _print_transcript(run)


def _print_signal(signal: Signal, with_entity: bool) -> None:
    paragraph(one_line(f"{signal.entity}: {signal.text}" if with_entity else signal.text, 500), INDENT)
    if (chart := signal.chart) and (known := [value for value in chart.values if value is not None]):
        say(f"{INDENT}{sparkline(chart.values)}")
        bounds = [number(bound) for bound in (chart.usual_low, chart.usual_high) if bound is not None]
        usual = f", usually {' to '.join(dict.fromkeys(bounds))}" if bounds else ""
        course = f"{number(min(known))} to {number(max(known))}{usual}"
        paragraph(f"{one_line(chart.title)} since {clock(chart.times[0])}: {course}", INDENT)


def _print_finding(finding: FindingRecord, alone: bool) -> None:
    if alone:
        paragraph(f"{one_line(str(entity_of(finding)))}: {finding.headline}", INDENT)
    paragraph(finding.summary, INDENT)
    if alone and finding.next_step:
        paragraph(finding.next_step, f"{INDENT}Next: ")
    events: list[dict[str, Any]] = sorted(finding.evidence, key=lambda event: event["at"])
    if events:
        say(f"{INDENT}Evidence:")
    for event in events:
        paragraph(one_line(event["text"], 400), f"{INDENT}  {event['id']} {clock(event['at'])[7:-4]} ")


def _print_transcript(run: Run) -> None:
    """Only a role starts at the margin, so event text cannot pass for a turn of the conversation."""
    turns = run.transcript or ([{"role": "briefing", "text": run.briefing}] if run.briefing else [])
    say(f"\nTranscript of {run.name}: {counted(len(turns), 'turn')}")
    for turn in turns:
        say(f"[{turn['role']}]")
        paragraph(turn["text"], INDENT)
