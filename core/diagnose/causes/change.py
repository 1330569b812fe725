"""Someone changed the entity just before its trouble began."""

from dataclasses import replace

from ....catalog.durations import MINUTE
from ...model.diagnosis import CauseFacts, CauseKind
from ...text.cause_words import kind_of_change, reports_change
from ...text.escaping import one_line
from ...text.format import clock, span
from ...text.log_templates import gist
from ..cause import Cause, quoted
from ..evidence import Evidence
from .error_message import error_message

_REACH = 30 * MINUTE
_COINCIDENCE = 0.05
"""A change is blamed only if one would come that close before a random moment less often than this."""


def recent_change(evidence: Evidence) -> Cause | None:
    symptom, onset = evidence.symptom, evidence.onset
    # Everyday failures need no change to explain them. And when deploys are what fails, the one before is no cause.
    if symptom and (not symptom.is_unusual or reports_change(symptom.source, symptom.failures[0].shape.template)):
        return None
    latest = [(log, row) for log in evidence.logs.values() for row in log.changes(onset - _REACH, onset)[-1:]]
    for log, row in sorted(latest, key=lambda pair: -pair[0].times[pair[1]]):
        event = log.event(row)
        gap, pace = onset - event.at, log.changes_a_second(event.at)
        when = f"{quoted(event)} at {clock(event.at)}, {span(gap)} before it began"
        how_often = f"; it changes about every {span(1 / pace)}." if pace else "."
        if pace * max(gap, MINUTE) > _COINCIDENCE:
            evidence.ruled_out.append(f"Not blamed: {when}{how_often}")
            continue
        kind = kind_of_change(log.source, event.text)
        next_step = f"Roll back that change to {evidence.entity.key}, or compare it with the one before."
        facts = CauseFacts(CauseKind.CHANGE, changed=one_line(gist(event.text), 300))
        if error := error_message(evidence):
            headline, text = f"after {kind}: {error.headline}", f"{kind}, {when}. Since then {error.text}"
            return Cause(replace(facts, quote=error.facts.quote), headline, text, next_step, [event, *error.events])
        text = f"{kind}, {when}. Only the timing links them{how_often}"
        return Cause(facts, f"after {kind}", text, next_step, [event])
    return None
