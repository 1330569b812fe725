"""An error message that the entity has not logged before."""

import math
from collections.abc import Iterator

import numpy as np

from ...model.signal import Signal
from ...text.escaping import one_line
from ...text.format import clock, span
from ..detector import CERTAIN, SEVERAL, Counts, Watch
from ..timeline import DAY, HOUR, MINUTE

KIND = "new_error"
_NEW_FOR = 3 * HOUR
_PATIENCE = 15 * MINUTE


def new_errors(watch: Watch, lines: Counts) -> Iterator[Signal]:
    """Each row is one failing template, among all of its entity's events."""
    timeline = watch.timeline
    recent = lines.hits[:, timeline.last(_PATIENCE) :].any(axis=1)
    first = (lines.hits > 0).argmax(axis=1)
    young = (timeline.starts[first] >= timeline.end - _NEW_FOR) & lines.hits[:, timeline.window :].any(axis=1)
    lasting = abs(watch.since(KIND, lines.tracks) - timeline.end) < DAY
    for row in np.flatnonzero(recent & (young | lasting)).tolist():
        track, hits, among, at = lines.tracks[row], lines.hits[row], lines.among[row], int(first[row])
        seen, before, after = hits.sum(), among[:at].sum(), among[at:].sum()
        # Were the message as likely all along, each one would have fallen in the later part with this chance.
        surprise = seen * math.log1p(before / max(after, 1))
        ongoing = watch.ongoing(KIND, track)
        if not ongoing and (seen < SEVERAL or surprise < CERTAIN * watch.strictness):
            continue
        since = ongoing.since if ongoing else float(timeline.starts[at])
        known_for = span(since - float(timeline.starts[(among > 0).argmax()]))
        text = (
            f"{mention(track.subject)}: {seen:,.0f} times since {clock(since)}, "
            f"never in the {before:,.0f} events of the {known_for} before"
        )
        chart = timeline.chart("lines an hour", np.where(among > 0, hits / timeline.widths * HOUR, np.nan), since, 0, 0)
        yield track.signal(KIND, text, 2 + 8 * math.sqrt(min(seen / max(after, 1), 1)), since, chart)


def mention(template: str) -> str:
    return f'new error "{one_line(template, 120)}"'


def says_much(template: str) -> bool:
    """It is a sentence, not just an echo of labels such as `BackOff <*>`."""
    return sum(word.strip(":,.").isalpha() for word in template.split()) >= 4
