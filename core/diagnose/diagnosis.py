"""The note on one entity, written for someone who has just been woken."""

import re
import shlex
from collections.abc import Iterator, Sequence

from ...catalog.sources import WHOLE_SOURCE
from ..detect.metric_kinds import METRIC_LABELS
from ..model.entity import Entity
from ..model.event import Event
from ..model.finding import Finding
from ..model.signal import Signal
from ..text.escaping import one_line
from ..text.format import clock, counted, iso, number
from .causes.rules import Cause, Explanation, quoted
from .evidence import MEASURED, Inquiry

_HEADLINE = 140
_MOST_SIGNALS = 3
_MOST_OTHERS = 3
_TIME_LEFT = re.compile(r": about ([\w ]+) until ")
_PLACE_LABELS = ("mountpoint", "mount_point", "mount", "persistentvolumeclaim", "volume", "path", "disk", "device")
_NO_PLACE = (*METRIC_LABELS, "job", "fstype", "unit")
_PLIGHTS = {
    "failures": "is failing",
    "new_error": "logs a new error",
    "crash_loop": "keeps restarting",
    "alert": "has an alert firing",
    "silence": "has gone silent",
    "drop": "has lost most of its traffic",
    "filling": "is running out of room",
    "unreachable": "cannot be reached",
    "threshold": "crossed a threshold",
}


def flag(entity: Entity, signals: Sequence[Signal], at: float) -> Finding:
    """What triage says of an entity: its signals, with no search for a cause."""
    headline = f"{_name(entity)} {_plight(signals[0])}"
    next_step = f"Find the cause: {_read_command(entity, min(signal.since for signal in signals), at)}"
    return Finding(
        *entity,
        summary=_told(entity, [*map(_signal_text, signals)]),
        headline=one_line(headline, _HEADLINE),
        next_step=next_step,
    )


def note(inquiry: Inquiry, handed: Finding | None) -> Finding:
    entity, opening = inquiry.entity, _opening(inquiry, handed)
    if inquiry.signals and inquiry.signals[0].kind == "unreachable":
        next_step = "Check that source's address and credentials: prefect-triage check --live"
        return Finding(*entity, summary=opening, headline=f"{_name(entity)} cannot be reached", next_step=next_step)

    explanation = Explanation(inquiry)
    cause = explanation.cause or _no_cause(inquiry, explanation)
    landmarks = [(what, event) for what, event in _landmarks(inquiry) if event not in cause.events]
    lines = [opening, f"Likely cause: {cause.text}" if explanation.cause else cause.text]
    lines += [f"{what} at {clock(event.at)}: {quoted(event)}." for what, event in landmarks]
    cited = [*cause.events, *(event for _, event in landmarks)]
    if (level := inquiry.gauge) and (reading := inquiry.reading_of(level)) and reading not in cited:
        lines.append(
            f"Latest reading at {clock(reading.at)}: {number(reading.numbers[level.series.name])} [{reading.id}]."
        )
        cited.append(reading)
    joint = " " if cause.short.startswith("after ") else ": "
    headline = f"{_name(entity)} {_present_plight(inquiry, opening)}{cause.short and joint}{cause.short}"
    next_step = cause.advice
    if inquiry.filling and cause.short:
        next_step += " Then free the room that it took."

    if inquiry.is_over:
        proof, symptom = "its latest events are as usual", inquiry.symptom
        if symptom and symptom.recovery:
            proof = f"it has been healthy since {clock(symptom.last.at)}, as in {quoted(symptom.recovery)}"
            cited.append(symptom.recovery)
        lines.insert(0, f"Over as of {clock(inquiry.now)}: {proof}.")
        headline, next_step = f"{_name(entity)} has recovered", f"Nothing now. If it returns: {next_step}"
    evidence = list(dict.fromkeys(event.id for event in cited))
    return Finding(*entity, "\n".join(lines), None, one_line(headline, _HEADLINE), next_step, evidence)


def _opening(inquiry: Inquiry, handed: Finding | None) -> str:
    """What is wrong, and since when."""
    symptom, signals = inquiry.symptom, inquiry.signals
    told = [_signal_text(signal) for signal in signals]
    # The events give the exact start and the latest count, where a signal is as old as its window.
    if symptom and (not signals or (symptom.is_whole and signals[0].kind in ("failures", "new_error", "threshold"))):
        marks = dict.fromkeys(f"{label}={value}" for one in symptom.failures for label, value in one.shape.marks)
        failed = f"{symptom.count:,} of {counted(symptom.among, 'event')} in {symptom.source} failed"
        failed += f" ({one_line(', '.join(marks), 80)})" if marks else ""
        usual = "" if symptom.usual is None else f", usually {number(100 * symptom.usual)}%"
        told[:1] = [f"{failed} since {clock(symptom.first.at)}{usual}"]
    elif inquiry.gauge and not any(signal.kind in MEASURED for signal in signals):
        told.insert(0, inquiry.gauge.describe())
    return _told(inquiry.entity, told or [f"flagged as {one_line(handed.summary if handed else 'unusual', 300)!r}"])


def _landmarks(inquiry: Inquiry) -> Iterator[tuple[str, Event]]:
    if symptom := inquiry.symptom:
        yield "First failure" if symptom.is_whole else "A failure", symptom.first
        if symptom.last_success:
            yield "Last success", symptom.last_success
    elif inquiry.last_words:
        yield "Its last event", inquiry.last_words


def _no_cause(inquiry: Inquiry, explanation: Explanation) -> Cause:
    entity, symptom = inquiry.entity, inquiry.symptom
    lines = ["Cause not found: the events show no change, error message or dependency that explains it."]
    lines += explanation.asides[:1]
    advice = f"Look at {_name(entity)} itself."
    if symptom and symptom.last_success:
        advice = f"Open the logs of what failed at {clock(symptom.first.at)}, and compare them with the last success."
    suspects = [one for one in explanation.lineup.suspects if one.is_clear]
    if suspects and suspects[0].key == entity.key and suspects[0].reaches_callers and inquiry.scope.traced_sources:
        lines.append(f"It seems to begin here: {one_line(suspects[0].reasons[0], 300)}.")
    if others := [one for one in suspects if one.key != entity.key]:
        named = [one_line(one.key, 60) for one in others[:_MOST_OTHERS]]
        named[0] += f" ({one_line(others[0].reasons[0])})"
        more = f" and {len(others) - _MOST_OTHERS:,} more" if len(others) > _MOST_OTHERS else ""
        lines.append(f"Unusual at the same time, with no link shown: {', '.join(named)}{more}.")
        advice += " Also check what they share, such as a host or a database." * (len(others) > 1)
    advice += f" Its events: {_read_command(entity, inquiry.onset, inquiry.now)}"
    return Cause("cause not found", "\n".join(lines), advice)


def _present_plight(inquiry: Inquiry, opening: str) -> str:
    if level := inquiry.filling:
        left = _TIME_LEFT.search(opening)
        where = one_line(_place(level.series.value) or level.subject.partition("{")[0], 60)
        return f"is running out of room on {where}" + (f" (about {left[1]} left)" if left else "")
    if inquiry.signals and not (inquiry.symptom and inquiry.signals[0].kind == "threshold"):
        return _plight(inquiry.signals[0])
    return _PLIGHTS["failures"] if inquiry.symptom else "was flagged"


def _place(labels: str) -> str:
    """What tells a person which disk or pool it is, out of all the labels of its series."""
    pairs = dict(pair.split("=", 1) for pair in labels.split(",") if "=" in pair)
    named = [name for name in _PLACE_LABELS if name in pairs][:1]
    return ",".join(f"{name}={pairs[name]}" for name in named or pairs if name not in _NO_PLACE)


def _name(entity: Entity) -> str:
    return one_line(f"source {entity.key}" if entity.label == WHOLE_SOURCE else entity.key, 80)


def _plight(signal: Signal) -> str:
    if signal.kind == "range":
        subject = signal.subject if len(signal.subject) <= 50 else signal.subject.partition("{")[0]
        return f"has unusual {one_line(subject, 50)}"
    return _PLIGHTS.get(signal.kind, "is behaving unusually")


def _signal_text(signal: Signal) -> str:
    return f"{signal.text} (in {signal.source})"


def _told(entity: Entity, facts: Sequence[str]) -> str:
    more = f"; and {counted(len(facts) - _MOST_SIGNALS, 'more signal')}" if len(facts) > _MOST_SIGNALS else ""
    return f"{_name(entity)}: {'; '.join(facts[:_MOST_SIGNALS])}{more}."


def _read_command(entity: Entity, since: float, now: float) -> str:
    minutes = max(int((now - since) // 600 + 2) * 10, 30)
    where = shlex.quote(one_line(str(entity), 300))
    return f"prefect-triage read --where {where} --window {minutes}m --at {iso(now // 1)[:-6]}Z"
