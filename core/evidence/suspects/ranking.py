"""Ranks entities as the origin of a fault, from clues that share one scale."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

CLEAR = 3.0
"""A clue this strong is unlikely to be noise."""
FAINT = 0.5
"""A weaker one is not worth a line."""
DELAYS = OWN_TIME, TRANSIT = "own time", "transit"
_MOST_REASONS = 4
_CORROBORATION = 0.5
"""Clues about one entity tend to tell one story, so each counts this much of the one before."""
_KNOCK_ON = 0.5
"""What is left of a failure's weight when something that the entity calls is failing too."""


@dataclass(frozen=True, slots=True)
class Clue:
    key: str
    topic: str
    """Only an entity's strongest clue on a topic counts."""
    strength: float
    """How far it is from usual, in multiples of the usual variation."""
    reason: str
    spreads: bool = False
    """A failure of this kind also shows in the callers of the entity where it began."""
    failing_line: str = ""
    """The line or label that has become more common, which may name a dependency."""


@dataclass(frozen=True, slots=True)
class Suspect:
    key: str
    score: float
    reasons: list[str]
    is_clear: bool
    reaches_callers: bool
    """It clearly fails or is slow, as against a measurement that moved with no effect shown."""


def rank(clues: Iterable[Clue], calls: Collection[tuple[str, str]]) -> list[Suspect]:
    """Best first. `calls` holds (caller, callee) pairs."""
    strongest: dict[str, dict[str, Clue]] = defaultdict(dict)
    for clue in sorted(clues, key=lambda clue: (clue.strength, clue.reason)):
        if clue.strength >= FAINT:
            strongest[clue.key][clue.topic] = clue
    failing = {key for key, own in strongest.items() if any(c.spreads and c.strength >= CLEAR for c in own.values())}
    failing_callee = {caller: callee for caller, callee in sorted(calls) if callee in failing and callee != caller}
    suspects = [_suspect(key, own.values(), failing_callee.get(key)) for key, own in strongest.items()]
    return sorted(suspects, key=lambda suspect: (-suspect.score, suspect.key))


def _suspect(key: str, clues: Collection[Clue], failing_callee: str | None) -> Suspect:
    is_knock_on = failing_callee is not None and any(clue.spreads for clue in clues)

    def weight(clue: Clue) -> float:
        return math.log1p(clue.strength**2) * (_KNOCK_ON if is_knock_on and clue.spreads else 1)

    ordered, strongest = sorted(clues, key=weight, reverse=True), max(clue.strength for clue in clues)
    score = sum(weight(clue) * _CORROBORATION**place for place, clue in enumerate(ordered))
    # Beside a clear clue, the faint ones are noise to the reader.
    reasons = [clue.reason for clue in ordered if clue.strength >= min(strongest, CLEAR) / 2][:_MOST_REASONS]
    if is_knock_on:
        reasons.append(f"may be a victim: it depends on {failing_callee}, which is failing too")
    reaches_callers = any(clue.strength >= CLEAR and (clue.spreads or clue.topic in DELAYS) for clue in clues)
    return Suspect(key, round(score, 2), reasons, strongest >= CLEAR, reaches_callers)
