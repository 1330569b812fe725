"""Prints diagnoses, for every form of `why`."""

import textwrap
from collections import Counter
from collections.abc import Iterable

from ..core.model.diagnosis import CauseFacts, Retry
from ..core.report.diagnosis_rows import Answer, answer_row, worst_first
from ..core.text.escaping import one_line
from ..core.text.log_templates import gist
from .output import emit, paragraph, say

_INDENT = "   "
_RETRY = {Retry.YES: "may well help", Retry.NO: "will not help", Retry.UNKNOWN: None}
_MOST_AFFECTED, _FEW = 10, 3


def print_answers(answers: Iterable[Answer], *, as_json: bool) -> None:
    ordered = worst_first(answers)
    for place, answer in enumerate(ordered):
        if as_json:
            emit(answer_row(answer))
        else:
            if place:
                say()
            _print_answer(answer)
    if len(ordered) > _FEW and not as_json:
        _print_recap(ordered)


def _print_recap(answers: list[Answer]) -> None:
    """A long report scrolls away, so its headlines come again at the end."""
    counts = Counter(answer.diagnosis.severity for answer in answers)
    say()
    say(f"In all: {', '.join(f'{count:,} {severity}' for severity, count in counts.items())}")
    for answer in answers:
        say(f"{_INDENT}{answer.diagnosis.severity.upper():<9}{one_line(answer.finding.headline, 100)}")


def _print_answer(answer: Answer) -> None:
    finding, diagnosis = answer.finding, answer.diagnosis
    cause = diagnosis.cause or CauseFacts()
    others = [entity for entity in diagnosis.affected if entity != str(finding.entity)]
    more = f" and {len(others) - _MOST_AFFECTED:,} more" if len(others) > _MOST_AFFECTED else ""
    paragraph(one_line(finding.headline, 400), f"{diagnosis.severity.upper()}  ")
    facts = {
        "Cause": f"{cause.kind}: {cause.quote}" if cause.quote else cause.kind,
        "Where": cause.where,
        "Changed": cause.changed,
        "Affects": ", ".join(others[:_MOST_AFFECTED]) + more,
        "A retry": _RETRY[cause.retry],
        "Next": finding.next_step,
    }
    for label, value in facts.items():
        if value:
            paragraph(one_line(value, 1000), f"{_INDENT}{label:<9}")
    for link in diagnosis.links:
        say(f"{_INDENT}{'Open':<9}{one_line(link, 2000)}")
    say()
    paragraph(finding.summary, _INDENT)
    if diagnosis.traceback:
        say()
        say(textwrap.indent(diagnosis.traceback, _INDENT))
    elif answer.evidence:
        say()
        for id, text in answer.evidence.items():
            say(f"{_INDENT}{one_line(id)}  {one_line(gist(text), 300)}")
