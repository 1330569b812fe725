"""The `stats`, `read`, `patterns` and `suspects` commands, which give people the tools that agents use."""

import textwrap
from typing import Annotated

from cyclopts import Parameter, validators

from ...core.evidence.counts import count_by, count_templates
from ...core.evidence.read import Line, Reading, named_line
from ...core.evidence.scope import Scope
from ...core.store.query.selection import Selection
from ...core.text.escaping import one_line
from ...core.text.format import clock, counted, iso
from ...core.text.log_templates import gist
from ..options import QUERY, Query, parse_pair
from ..output import emit, paragraph, say, table, warn

Limit = Annotated[int, Parameter(help="The most rows to print.", validator=validators.Number(gte=1))]


class _Question:
    def __init__(self, query: Query, *, by: str = "", contains: str = "") -> None:
        self.start, self.end = query.bounds()
        where = [parse_pair(pair) for pair in query.where]
        project = query.open()
        self.scope, self.events = Scope(project.events, project.catalog), project.events
        self.selection = self.scope.select(where, query.source, by=by, contains=contains)

    def explain_nothing(self, what: str = "matching events") -> None:
        hint = self.scope.misspelling(self.selection, self.start, self.end)
        if not hint and not any(self.events.scan(Selection(self.selection.sources), self.start, self.end)):
            extent = self.events.extent(self.selection.sources)
            hint = "No events are stored yet."
            if extent:
                hint = f"Events run from {iso(extent[0] // 1)} to {iso(extent[1] // 1 + 1)}; set --at or --window."
        warn(f"No {what} from {clock(self.start)} to {clock(self.end)}. {hint or ''}".rstrip())


def _note_rest(total: int, shown: int, noun: str) -> None:
    if total > shown:
        warn(f"{counted(total - shown, f'more {noun}')}; raise --limit, or narrow with --where or --window.")


def stats(
    *,
    by: Annotated[str, Parameter(help="The label to count by, or `source`.")],
    limit: Annotated[int | None, Parameter(help="The most rows to print.", validator=validators.Number(gte=1))] = None,
    query: Query = QUERY,
) -> None:
    """Count events for each value of a label, against the window before. The largest change comes first."""
    asked = _Question(query, by=by)
    rows = count_by(asked.events, asked.selection, asked.scope.label(by), asked.start, asked.end)
    shown = rows[:limit]
    if not rows:
        asked.explain_nothing(f"events with {by}")
    elif query.json:
        for count in shown:
            emit(count._asdict())
    else:
        cells = [(f"{now:,}", f"{before:,}", f"{now - before:+,}", value) for value, now, before in shown]
        table(["now", "before", "change", by], cells)
    _note_rest(len(rows), len(shown), "value")


def read(
    *,
    contains: Annotated[
        str, Parameter(help="Text that the line must contain, in any letter case, or an event's id.")
    ] = "",
    limit: Limit = 50,
    page: Annotated[int, Parameter(help="Which page of --limit rows.", validator=validators.Number(gte=1))] = 1,
    query: Query = QUERY,
) -> None:
    """Show events: one of each kind first, failing and rare ones ahead, and then the repeats."""
    asked = _Question(query, contains=contains)
    if line := named_line(asked.events, contains, asked.end):
        _print_line(line, query.json, is_whole=True)
        return
    reading = Reading(asked.events, asked.scope.vocabulary, asked.selection, asked.start, asked.end, page * limit)
    if not reading.total:
        asked.explain_nothing()
    for line in reading.lines((page - 1) * limit):
        _print_line(line, query.json, is_whole=False)
    _note_rest(reading.total, page * limit, "event")


def _print_line(line: Line, as_json: bool, *, is_whole: bool) -> None:
    event = line.event
    if as_json:
        labels = {**event.labels, **event.numbers}
        emit({"id": event.id, "at": iso(event.at), "source": event.source, "text": event.text, "labels": labels})
    else:
        say(one_line(f"{event.id} {iso(event.at // 1)[:-6]}Z {event.source} {line.fields}", 400) + line.company)
        say(textwrap.indent(event.text if is_whole else one_line(gist(event.text), 400), "    "))


def patterns(*, limit: Limit = 50, query: Query = QUERY) -> None:
    """Group lines by template and count each against the window before. New and risen ones come first."""
    asked = _Question(query)
    vocabulary = asked.scope.vocabulary
    found, total = count_templates(asked.events, vocabulary, asked.selection, asked.start, asked.end, limit)
    if not found:
        asked.explain_nothing()
    elif query.json:
        for one in found:
            emit({"template": one.template, "now": one.now, "before": one.before, "example": one.example.text})
    else:
        table(["now", "before", "template"], [(f"{one.now:,}", f"{one.before:,}", one.template) for one in found])
    _note_rest(total, len(found), "template")


def suspects(
    *,
    by: Annotated[str, Parameter(help="The label that names the entities. Default: the catalog's own.")] = "",
    limit: Limit = 10,
    query: Query = QUERY,
) -> None:
    """Rank entities as the likely origin of a fault in the window, each with its reasons."""
    from ...core.evidence.suspects.search import SuspectSearch

    asked = _Question(query, by=by)
    found = SuspectSearch(asked.scope, asked.selection, by or asked.scope.key_label, asked.start, asked.end).suspects[
        :limit
    ]
    if not found:
        asked.explain_nothing("suspects")
    elif not found[0].is_clear:
        warn("None stands out; these differences may be noise.")
    for place, suspect in enumerate(found, 1):
        if query.json:
            emit({"key": suspect.key, "score": suspect.score, "reasons": suspect.reasons})
        else:
            say(f"{place}. {one_line(suspect.key)}  (score {suspect.score:g})")
            for reason in suspect.reasons:
                paragraph(one_line(reason, 600), "   - ")
