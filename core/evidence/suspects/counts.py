"""Clues from counts: failures that rose, and lines that are new or have vanished."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...detect.arrays import TINY, Floats, quantile, ratio
from ...text.format import counted, number
from .ranking import FAINT, Clue

_VANISHED = 0.5
"""A line has vanished when its share has fallen below this part of the usual one."""


class Tally(NamedTuple):
    """Something that is counted among an entity's events."""

    key: str
    what: str
    failing: bool


def shifts(hits: Floats, trials: Floats) -> Floats:
    """How far each row's share in the last window is above its share before, in multiples of its usual variation.

    That is chance alone (a G-test), or what the earlier windows showed if they varied more, as lines that come in
    bursts do.
    """
    then, among = hits[:, :-1].sum(axis=1), trials[:, :-1].sum(axis=1)
    usual = (then + 0.5) / (among + 1)
    wobble = quantile(np.sqrt(np.where(trials > 0, _deviance(hits, trials, usual[:, None]), np.nan))[:, :-1], 0.5)
    pooled = (then + hits[:, -1]) / np.maximum(among + trials[:, -1], 1)
    distance = np.sqrt(_deviance(then, among, pooled) + _deviance(hits[:, -1], trials[:, -1], pooled))
    return np.sign(hits[:, -1] - pooled * trials[:, -1]) * distance / np.fmax(wobble, 1)


def _deviance(hits: Floats, trials: Floats, share: Floats) -> Floats:
    def term(seen: Floats, expected: Floats) -> Floats:
        return seen * np.log(seen.clip(TINY) / expected.clip(TINY))

    return 2 * (term(hits, trials * share) + term(trials - hits, trials * (1 - share))).clip(0)


def share_clues(tallies: Sequence[Tally], hits: Floats, trials: Floats, seconds: Floats) -> Iterator[Clue]:
    """Columns are windows, the last one being judged. `trials` counts events, `seconds` the time watched."""
    then, among = hits[:, :-1].sum(axis=1), trials[:, :-1].sum(axis=1)
    usual, share = ratio(then, among), ratio(hits[:, -1], trials[:, -1])
    failing = np.array([tally.failing for tally in tallies], bool)
    strengths = shifts(hits, trials)
    # Where failures are all that an entity logs, or it has no past, the share cannot move but the pace can.
    by_pace = failing & ~(usual <= 0.5)
    strengths[by_pace] = _pace_shifts(hits[by_pace], seconds[by_pace])
    risen = (strengths >= FAINT) & (failing | (then == 0))
    vanished = (strengths <= -FAINT) & ~failing & (share < _VANISHED * usual)

    for row in np.flatnonzero(risen | vanished).tolist():
        key, what, is_failing = tallies[row]
        now = f"{hits[row, -1]:,.0f} of {counted(int(trials[row, -1]), 'event')}"
        before = f"usually {number(100 * usual[row])}%" if then[row] else f"none in the {among[row]:,.0f} before"
        if by_pace[row] and then[row]:
            before = f"usually {number(then[row] / seconds[row, :-1].sum() * seconds[row, -1])} in as long"
        topic = "vanished" if vanished[row] else "failures" if is_failing else "new"
        lead = {"vanished": "line vanished", "new": "new line"}.get(
            topic, "more failures" if then[row] else "new error"
        )
        # Healthy lines come and go with what users happen to do.
        strength = abs(float(strengths[row])) / (2 if topic == "new" else 1)
        yield Clue(key, topic, strength, f"{lead}: {what} in {now}, {before}", spreads=True)


def silence_clues(keys: Sequence[tuple[str, str]], events: Floats, totals: Floats) -> Iterator[Clue]:
    """Rows are (entity, source) pairs; `totals` counts the events of the whole source."""
    strengths = -shifts(events, totals)
    # Only an entity that is never quiet for a whole window can fall silent.
    idle = ((events == 0) & (totals > 0) & np.maximum.accumulate(events > 0, axis=1))[:, :-1].sum(axis=1)
    for row in np.flatnonzero((events[:, -1] == 0) & (idle == 0) & (strengths >= FAINT)).tolist():
        key, source = keys[row]
        expected = events[row, :-1].sum() / totals[row, :-1].sum() * totals[row, -1]
        reason = f"silent in {source}, where about {number(expected)} events were due"
        yield Clue(key, "silence", float(strengths[row]), reason)


def _pace_shifts(hits: Floats, seconds: Floats) -> Floats:
    """With no past at all, a count is held against none."""
    fine = 1000 * seconds + hits
    return np.where(seconds[:, :-1].any(axis=1), shifts(hits, fine), np.sqrt(hits[:, -1]))
