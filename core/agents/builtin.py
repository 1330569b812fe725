"""The built-in analyst: deterministic, and in need of no key and no network."""

import re
from dataclasses import replace

from ...catalog.agents import Agent
from ..diagnose.diagnosis import flag, note
from ..diagnose.evidence import Inquiry
from ..evidence.tools import Toolbox
from ..model.entity import Entity
from ..model.finding import Finding
from ..model.signal import Signal
from ..text.escaping import one_line
from ..text.format import counted
from .assignment import Assignment, Conclusion

_ALL_CLEAR = re.compile(
    r"\b(?:resolved|recovered|fixed|over|cleared?|closed|gone|healthy|fine|ok|noise|ignore|nothing is wrong)\b",
    re.IGNORECASE,
)


def analyse(assignment: Assignment, toolbox: Toolbox) -> Conclusion:
    subjects = _subjects(assignment)
    trouble, all_clear = _verdicts(assignment.agent)
    findings: list[Finding] = []
    recovered: list[Finding] = []
    for entity, signals in subjects.items():
        if assignment.agent.preset == "triage" and assignment.kind == "schedule":
            findings.append(replace(flag(entity, signals, assignment.at), verdict=trouble))
            continue
        inquiry = Inquiry(toolbox.scope, entity, signals, assignment.start, assignment.now)
        written = note(inquiry, assignment.handed)
        if inquiry.is_over and trouble and not all_clear:
            recovered.append(written)
        else:
            findings.append(replace(written, verdict=all_clear if inquiry.is_over else trouble))

    reason = None if findings else _nothing_to_report(assignment.signals, recovered)
    said = reason or "\n\n".join(f"{one.headline}\n{one.summary}\nNext: {one.next_step}" for one in findings)
    transcript = [{"role": "user", "text": assignment.briefing}, {"role": "assistant", "text": said}]
    return Conclusion("ok", "finding" if findings else "no_op", reason, findings, rounds=1, transcript=transcript)


def _subjects(assignment: Assignment) -> dict[Entity, list[Signal]]:
    """The entities to report on, worst first, each with its alarming signals."""
    subjects: dict[Entity, list[Signal]] = {}
    for signal in sorted(assignment.signals, key=lambda signal: -signal.severity):
        if signal.alarming:
            subjects.setdefault(signal.entity, []).append(signal)
    return {assignment.entity: subjects.get(assignment.entity, [])} if assignment.entity else subjects


def _verdicts(agent: Agent) -> tuple[str | None, str | None]:
    """The agent's own words for trouble and for its end."""
    words = {one.verdict.lower(): one.verdict for one in agent.all_verdicts}
    handed_on = [handoff.verdict.lower() for handoff in agent.handoffs]
    calm = [one.verdict.lower() for one in agent.all_verdicts if _ALL_CLEAR.search(one.verdict)]
    calm += [one.verdict.lower() for one in agent.all_verdicts[1:] if _ALL_CLEAR.search(one.when)]
    own = "investigate" if agent.preset == "triage" else "rca"
    choices = [own, *(word for word in (*handed_on, *words) if word not in calm), *words]
    trouble = next((word for word in choices if word in words), None)
    all_clear = next((word for word in ("resolved", *calm) if word in words and word != trouble), None)
    return words.get(trouble or ""), words.get(all_clear or "")


def _nothing_to_report(signals: list[Signal], recovered: list[Finding]) -> str:
    if recovered:
        return one_line(f"{recovered[0].headline}. {recovered[0].summary.splitlines()[0]}")
    if not signals:
        return "no signals"
    worst = max(signals, key=lambda signal: signal.severity)
    return one_line(f"{counted(len(signals), 'signal')}, none of them a failure; {worst.entity}: {worst.text}")
