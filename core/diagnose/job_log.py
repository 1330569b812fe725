"""Diagnoses one job that failed from nothing but its output."""

from collections.abc import Iterable

from ..model.diagnosis import CauseFacts, Diagnosis
from ..model.entity import Entity
from ..model.finding import Finding
from ..text.escaping import one_line
from .cause_line import find_cause_line
from .known_errors import explain


def diagnose_log(name: str, lines: Iterable[str]) -> tuple[Finding, dict[str, str]]:
    """Gives the finding, and the lines that it cites by their ids."""
    entity = Entity("log", one_line(name))
    if not (found := find_cause_line(lines)):
        summary = f"No line of {entity.key} reports a failure."
        step = f"Check that {entity.key} holds the job's standard error, and whether the job was killed from outside."
        diagnosis = Diagnosis(affected=(str(entity),), cause=CauseFacts())
        return Finding(*entity, summary, None, f"{entity.key}: cause not found", step, [], diagnosis), {}
    known = explain(found.quote, found.context, where=found.where)
    facts = CauseFacts(known.kind, found.quote, found.where, retry=known.retry)
    diagnosis = Diagnosis(affected=(str(entity),), cause=facts, traceback=found.traceback and found.traceback.text)
    summary = f"Line {found.number:,} says why it failed" + (f": {known.meaning}." if known.meaning else ".")
    cited = {f"line {row.number}": row.text for row in found.nearby}
    headline = one_line(f"{entity.key}: {known.meaning if known.is_exact else found.quote}")
    return Finding(*entity, summary, None, headline, known.next_step, list(cited), diagnosis), cited
