"""One of the entity's own lines says why it fails."""

from ...model.diagnosis import CauseFacts, CauseKind
from ...text.escaping import one_line
from ...text.format import clock
from ...text.log_templates import gist
from ..cause import Cause, quoted, substance
from ..evidence import Evidence
from ..known_errors import explain


def error_message(evidence: Evidence) -> Cause | None:
    if not evidence.errors:
        return None
    error, key = evidence.errors[0], evidence.entity.key
    event, often = error.first, f"{error.count:,} times from" if error.count > 1 else "once, at"
    text = f"it reports {quoted(event, 300)}, {often} {clock(event.at)}"
    text += " and not in the events before." if error.is_new else "."
    facts = CauseFacts(CauseKind.CODE, one_line(substance(event), 300))
    known = explain(gist(event.text), name=key)
    if known.meaning and known.kind not in (CauseKind.CODE, CauseKind.DATA):
        return Cause(facts, known.meaning, f"{known.meaning}: {text}", known.next_step, [event])
    next_step = f"Fix this error in {key}. Its full text: prefect-triage read --contains {event.id}"
    return Cause(facts, substance(event), text, next_step, [event])
