"""Notices hosts whose clock or time zone is wrong, since their events are judged hours late."""

from collections.abc import Iterable

from ...catalog.durations import HOUR, MINUTE
from ...catalog.sources import FINDINGS, WHOLE_SOURCE
from ...catalog.triggers import Trigger
from ..store.events.problems import StoredProblem
from ..store.query.lateness import Lateness
from ..store.query.selection import Selection
from ..text.format import counted, span
from .project import Project

_AHEAD = (25 * MINUTE, 15 * HOUR)
"""Events stamped this far into the future come from a wrong time zone."""
_FIX = "Set `timezone` in the config of source {}, or have the sender write its UTC offset."


def report_wrong_clocks(project: Project, trigger: Trigger, late: Iterable[Lateness], now: float) -> None:
    events, behind = project.events, dict[str, list[Lateness]]()
    for each in late:
        if each.clock_offset:
            behind.setdefault(each.source, []).append(each)
    for source, (first, *others) in behind.items():
        who = str(first.entity) + (f" and {counted(len(others), 'other')}" if others else "")
        text = f"In source {source}, the events of {who} are always {span(first.clock_offset)} old when they arrive"
        fix = f"{_FIX.format(source)} If the times are right, its shipper is holding the events back."
        events.problems.report(StoredProblem(f"clock-behind/{source}", text, fix, source), now)

    sources = tuple(name for name in trigger.sources if name != FINDINGS)
    if (extent := events.extent(sources)) and extent[1] > now + _AHEAD[0]:
        for source in (
            events.counts(Selection(sources), WHOLE_SOURCE, now + _AHEAD[0], now + _AHEAD[1]).keys() & sources
        ):
            text = f"Source {source} has events that are stamped in the future, and are not judged until then"
            events.problems.report(StoredProblem(f"clock-ahead/{source}", text, _FIX.format(source), source), now)
