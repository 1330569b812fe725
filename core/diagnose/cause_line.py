"""Finds the line of a job's output that says why the job failed."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from ..model.diagnosis import QUOTE_WIDTH
from ..text.escaping import one_line
from ..text.failure_words import looks_failing
from .tracebacks import Traceback, read_traceback


@dataclass(frozen=True, slots=True)
class CauseLine:
    quote: str
    number: int
    """Of the line, counted from 1."""
    context: str
    """The lines around it, to show, and to pass to `explain` with the quote."""
    where: str | None = None
    traceback: Traceback | None = None


def find_cause_line(lines: Iterable[str]) -> CauseLine | None:
    tail = deque(enumerate(lines, 1), 2000)
    if found := read_traceback("\n".join(line for _, line in tail)):
        return CauseLine(found.quote, tail[-1][0], found.context, found.where, found)
    failing = [CauseLine(one_line(line, QUOTE_WIDTH), number, line) for number, line in tail if looks_failing(line)]
    return failing[0] if failing else None
