"""The likeliest cause of an entity's trouble. Each rule asks for a link, so that a coincidence is not blamed."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from ....catalog.durations import MINUTE
from ...evidence.read import Reading
from ...evidence.suspects.ranking import Suspect
from ...evidence.suspects.search import Lineup
from ...model.entity import Entity
from ...model.event import Event
from ...text.cause_words import dependency_named, is_grave, kind_of_change, known_cause, reports_change, tells_why
from ...text.escaping import one_line
from ...text.format import clock, span
from ...text.log_templates import gist
from ..evidence import Inquiry
from ..failures import LEAD, Episode, Failure

_CHANGE_REACH = 30 * MINUTE
_COINCIDENCE = 0.05
"""A change is blamed only if one would fall that close before a random moment less often than this."""
_LINEUP_WINDOW = 30 * MINUTE
_MOST_HOPS = 3
_SEVERAL = 3
_JUST_BEFORE, _JUST_AFTER = 5 * MINUTE, 2 * MINUTE
_PREAMBLE = re.compile(r".*?\b(?=\w+(?:Error|Exception): )|.*?\b(?i:failed|failure|crashed): (?=\S+ \S+ \S)")
_ALERT_CONNECTORS = ("alertmanager", "prometheus_alerts")


@dataclass(frozen=True, slots=True)
class Cause:
    short: str
    """For the headline."""
    text: str
    advice: str
    events: list[Event] = field(default_factory=list[Event])


def quoted(event: Event, width: int = 200) -> str:
    return f'"{one_line(_telling_line(event), width)}" [{event.id}]'


def _telling_line(event: Event) -> str:
    """A first line that already names the exception needs nothing from the trace under it."""
    first = event.text.partition("\n")[0]
    return first if "Error: " in first else gist(event.text)


def _substance(event: Event) -> str:
    """A line from its exception on, or without an opening that only says what failed."""
    line = one_line(_telling_line(event), 400)
    start = _PREAMBLE.match(line)
    return line[start.end() :] if start else line


class Explanation:
    def __init__(self, inquiry: Inquiry, through: tuple[str, ...] = ()) -> None:
        """`through` holds the entities whose trouble led here."""
        self._inquiry, self._key = inquiry, inquiry.entity.key
        self._through = (*through, self._key)
        self.asides: list[str] = []
        """What was seen and not blamed."""
        self.cause = self._failing_dependency() or self._change() or self._message() or self._measurement()

    @cached_property
    def lineup(self) -> Lineup:
        inquiry = self._inquiry
        start = min(max(inquiry.onset, inquiry.start) // MINUTE * MINUTE, inquiry.now - MINUTE)
        end = min(inquiry.now, start + _LINEUP_WINDOW)
        return Lineup(inquiry.scope, inquiry.scope.select(), inquiry.entity.label, start, end)

    @cached_property
    def _messages(self) -> list[Failure]:
        """Failing lines that say why and belong to this trouble: known causes first, then the earliest."""
        found = [
            failure
            for episode in self._inquiry.episodes.values()
            for failure in episode.failures
            if self._tells_why(failure) and self._belongs(failure, episode)
        ]
        return sorted(found, key=lambda failure: (not is_grave(gist(failure.first.text), self._key), failure.first.at))

    def _tells_why(self, failure: Failure) -> bool:
        if self._inquiry.scope.catalog.source(failure.shape.source).connector in _ALERT_CONNECTORS:
            return False
        shapes = self._inquiry.records[failure.shape.source].shapes
        healthy = [shape.template for shape in shapes if not shape.failing][:50]
        labels = [value for value in failure.first.labels.values() if len(value.split()) == 1]
        return tells_why(failure.shape.template, self._key, [*healthy, *labels])

    def _belongs(self, failure: Failure, episode: Episode) -> bool:
        """It is much of the symptom itself, or it began with the symptom and is more than a stray line."""
        if episode is self._inquiry.symptom and 5 * failure.count >= episode.count:
            return True
        delay = failure.first.at - self._inquiry.onset
        if failure.count >= _SEVERAL:
            return abs(delay) <= LEAD
        return -_JUST_BEFORE <= delay <= _JUST_AFTER and is_grave(gist(failure.first.text), self._key)

    def _failing_dependency(self) -> Cause | None:
        inquiry = self._inquiry
        if len(self._through) > _MOST_HOPS:
            return None
        for failure in self._messages[:_SEVERAL]:
            named = dependency_named(gist(failure.first.text), self._neighbours, self._key)
            if named and named not in self._through and (theirs := self._inquire(named)).symptom:
                return self._blame(theirs, f"{self._key} reports {quoted(failure.first)}", [failure.first])
        if inquiry.scope.traced_sources and (suspect := self._suspect_downstream()):
            return self._blame(self._inquire(suspect.key), f"Traces lead to it: {'; '.join(suspect.reasons[:2])}", [])
        return None

    @cached_property
    def _neighbours(self) -> set[str]:
        scope, onset = self._inquiry.scope, self._inquiry.onset
        start = (onset - 2 * _CHANGE_REACH) // MINUTE * MINUTE
        return set(scope.events.counts(scope.select(), self._inquiry.entity.label, start, self._inquiry.now))

    def _inquire(self, key: str) -> Inquiry:
        ours = self._inquiry
        return Inquiry(ours.scope, Entity(ours.entity.label, key), (), ours.onset, ours.now)

    def _suspect_downstream(self) -> Suspect | None:
        # A slow or failing callee does not fill a disk or a processor.
        if (level := self._inquiry.gauge) and (level.gauge.limit is not None or level.gauge.full_scale):
            return None
        reached = {self._key}
        while further := {callee for caller, callee in self.lineup.calls if caller in reached} - reached:
            reached |= further
        top = next((suspect for suspect in self.lineup.suspects if suspect.key in reached), None)
        return top if top and top.reaches_callers and top.key not in self._through else None

    def _blame(self, theirs: Inquiry, link: str, events: list[Event]) -> Cause:
        key, deeper = theirs.entity.key, Explanation(theirs, self._through).cause
        text = f"it depends on {key}, where the trouble starts. {link}."
        if deeper:
            text += f" In {key}: {deeper.text}"
            return Cause(f"{key}: {deeper.short}", text, deeper.advice, events + deeper.events)
        if theirs.symptom:
            text += f" {key} has been failing since {clock(theirs.onset)}: {quoted(theirs.symptom.first)}."
            events = [*events, theirs.symptom.first]
        else:
            latest = Reading(
                theirs.scope.events, theirs.scope.vocabulary, theirs.selection, theirs.start, theirs.now, 1
            )
            events = [*events, *(line.event for line in latest.lines())]
        return Cause(f"it depends on {key}", text, f"Look at {key} first.", events)

    def _change(self) -> Cause | None:
        inquiry, symptom = self._inquiry, self._inquiry.symptom
        # Everyday failures need no change to explain them, and when changes are what fails, the one before is no cause.
        if symptom and (not symptom.is_unusual or reports_change(symptom.source, symptom.failures[0].shape.template)):
            return None
        candidates = [
            (float(record.times[row]), source, row)
            for source, record in inquiry.records.items()
            for row in record.changes(inquiry.onset - _CHANGE_REACH, inquiry.onset)[-1:]
        ]
        for at, source, row in sorted(candidates, reverse=True):
            record, gap = inquiry.records[source], inquiry.onset - at
            event, pace = record.event(row), record.changes_a_second(at)
            when = f"{quoted(event)} at {clock(at)}, {span(gap)} before it began"
            if pace * max(gap, MINUTE) > _COINCIDENCE:
                self.asides.append(f"Not blamed: {when}; it changes about every {span(1 / pace)}.")
                continue
            kind = kind_of_change(source, event.text)
            short, text, events = f"after {kind}", f"{kind}, {when}.", [event]
            if message := self._message():
                short += f": {message.short}"
                text, events = f"{text} Since then {message.text}", events + message.events
            else:
                text += " Only the timing links them" + (f"; it changes about every {span(1 / pace)}." if pace else ".")
            advice = f"Roll back that change to {self._key}, or compare it with the one before."
            return Cause(short, text, advice, events)
        return None

    def _message(self) -> Cause | None:
        if not self._messages:
            return None
        failure = self._messages[0]
        event, known = failure.first, known_cause(gist(failure.first.text), self._key)
        often = f"{failure.count:,} times from" if failure.count > 1 else "once, at"
        text = f"it reports {quoted(event, 300)}, {often} {clock(event.at)}"
        text += " and not in the events before." if failure.is_new else "."
        if known is None:
            advice = f"Fix this error in {self._key}. Its full text: prefect-triage read --contains {event.id}"
            return Cause(_substance(event), text, advice, [event])
        return Cause(known.phrase, f"{known.phrase}: {text}", known.advice, [event])

    def _measurement(self) -> Cause | None:
        inquiry = self._inquiry
        if level := inquiry.filling:
            where = one_line(level.series.value or level.subject, 100)
            short, text = "", f"something keeps using up {where}, though the events do not show what"
            advice = f"Free some of {where} on {self._key} or enlarge it, then find what grows."
        else:
            # Only failures have an exact start.
            latest = inquiry.onset + _JUST_AFTER if inquiry.symptom else inquiry.now
            strained = (one for one in inquiry.levels if one.is_strained and one is not inquiry.gauge)
            if not (level := next((one for one in strained if (one.began or 0) <= latest), None)):
                return None
            short = f"{one_line(level.subject, 60)} is near its limit"
            text, advice = f"it is out of headroom: {level.describe()}", f"Give {self._key} more of it, or shed load."
        reading = inquiry.reading_of(level)
        return Cause(short, f"{text} [{reading.id}]." if reading else f"{text}.", advice, [reading] if reading else [])
