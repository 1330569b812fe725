"""What a model is told at the start of its run."""

from ....catalog.prompts import RunValues, instructions
from ...text.escaping import one_line
from ...text.format import clock, iso
from ..assignment import Assignment

_WOKEN_BY = {
    "schedule": "A scheduled look at",
    "condition": "A threshold was crossed in",
    "handoff": "Another agent handed over a finding from",
}


def system_prompt(assignment: Assignment) -> str:
    """Renders the agent's instructions, and raises PromptError if its template cannot be used."""
    entity = assignment.entity
    run = RunValues(
        kind=assignment.kind,
        start=iso(assignment.start),
        at=iso(assignment.at),
        key_label=assignment.key_label,
        max_rounds=assignment.max_rounds,
        sources=assignment.trigger.sources,
        entity=str(entity or ""),
        label=entity.label if entity else "",
        key=entity.key if entity else "",
        briefing=assignment.briefing,
        signals=[f"{signal.entity}: {signal.text}" for signal in assignment.signals],
    )
    return instructions(assignment.agent, run)


def first_message(assignment: Assignment) -> str:
    """Returns the briefing. Text that comes from events goes here, to keep it separate from the instructions."""
    window = f"{clock(assignment.start)} to {clock(assignment.at)}"
    lines = [f"{_WOKEN_BY[assignment.kind]} {', '.join(assignment.trigger.sources)}, {window}."]
    if assignment.entity:
        lines.append(f"This run is for {assignment.entity}.")
    lines += [f"Tools look back from {clock(assignment.now)}.", "", assignment.briefing]
    if assignment.earlier:
        lines += ["", "Earlier findings:"]
    for earlier in assignment.earlier:
        finding = earlier.finding
        who = f"{earlier.agent} ({finding.verdict})" if finding.verdict else earlier.agent
        lines.append(f"- {clock(earlier.at)}, {who}, {finding.entity}: {one_line(finding.summary, 300)}")
    return "\n".join(lines)
