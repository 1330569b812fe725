"""Clues from traces: where time went, where errors began, and which calls stopped.

A request is the tree of one service's spans under a span that was called from elsewhere. Judging requests by their own
time and their own calls keeps a slow or failing service from implicating everything above it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...detect.arrays import Bools, Floats, Ints
from ...detect.shares import shift
from ...text.escaping import one_line
from ...text.format import number
from .ranking import CLEAR, FAINT, OWN_TIME, TRANSIT, Clue

_NEGLIGIBLE_MS = 10.0
_LEAST_NOW, _LEAST_BEFORE = 2, 3
_STOPPED = 0.8
"""A call has stopped when its share of requests has fallen to this part of the usual one."""
_DEEPEST = 16
"""Each step doubles how far up a span looks, so this reaches 65,536 levels. It also ends a cycle of parents."""


@dataclass(frozen=True, slots=True)
class Spans:
    """One array for each field, with one entry for each span. `service` and `operation` are indexes into `names`."""

    names: Sequence[str]
    service: Ints
    operation: Ints
    parent: Ints
    """The row of its parent, or -1."""
    start: Floats
    duration_ms: Floats
    failed: Bools
    is_client: Bools
    window: Ints
    """Which window it began in. The highest is the one being judged."""
    windows: int


class CallGraph:
    def __init__(self, spans: Spans) -> None:
        self._spans, self._names = spans, spans.names
        rows, parent = np.arange(len(spans.parent)), spans.parent
        self._now = spans.window == spans.windows - 1
        has_parent = parent >= 0
        inner = has_parent & (spans.service == spans.service[parent])
        self._entries, self._called = rows[~inner], rows[has_parent & ~inner]
        self._request = np.where(inner, parent, rows)
        for _ in range(_DEEPEST):
            self._request = self._request[self._request]
        self._children = np.bincount(parent[has_parent], minlength=len(rows))
        waited = np.bincount(parent[has_parent], spans.duration_ms[has_parent], len(rows))
        self._own_ms = (spans.duration_ms - waited).clip(0)
        # What a calling span took beyond its one callee was spent on the way.
        caller = parent[self._called]
        self._hops = self._called[(self._children[caller] == 1) & (inner | spans.is_client)[caller]]

    def calls(self) -> set[tuple[str, str]]:
        service = self._spans.service
        pairs = _groups(self._called, service[self._spans.parent[self._called]], service[self._called])
        return {(self._names[caller], self._names[callee]) for (caller, callee), _ in pairs}

    def clues(self) -> Iterator[Clue]:
        yield from self._slow_inside()
        yield from self._slow_on_the_way()
        yield from self._errors_begun()
        yield from self._stopped_calls()

    def _slow_inside(self) -> Iterator[Clue]:
        spans, own_ms = self._spans, self._own_ms.copy()
        own_ms[spans.parent[self._hops]] = 0
        inside = np.bincount(self._request, own_ms, len(own_ms)).astype(np.float64)
        for (service, operation), rows in self._requests():
            strength, times = _slowdown(inside[rows], self._now[rows])
            if strength >= FAINT:
                reason = f"time inside it for {self._short(operation)} {times}"
                yield Clue(self._names[service], OWN_TIME, strength, reason)

    def _slow_on_the_way(self) -> Iterator[Clue]:
        service, parent = self._spans.service, self._spans.parent
        hops = [
            (ends, *_slowdown(self._own_ms[parent[rows]], self._now[rows]))
            for ends, rows in _groups(self._hops, service[parent[self._hops]], service[self._hops])
        ]
        # A slow link is the callee's, unless most of the caller's links are slow too.
        slow_links: Counter[int] = Counter()
        for ends, strength, times in hops:
            for end in ends if times else ():
                slow_links[end] += 1 if strength >= CLEAR else -1
        for (caller, callee), strength, times in hops:
            blamed = caller if slow_links[caller] > max(slow_links[callee], 0) else callee
            reason = f"time on the way from {self._names[caller]} to {self._names[callee]} {times}"
            yield Clue(self._names[blamed], TRANSIT, strength, reason)

    def _errors_begun(self) -> Iterator[Clue]:
        spans = self._spans
        passed_on = np.zeros(len(spans.failed), bool)
        passed_on[spans.parent[spans.failed & (spans.parent >= 0)]] = True
        begun = np.zeros(len(spans.failed), bool)
        begun[self._request[spans.failed & ~passed_on & ~spans.is_client]] = True
        for (service, operation), rows in self._requests() if begun.any() else ():
            strength, counts = self._shift(rows[begun[rows]], rows)
            reason = f"errors begin in it, not in what it calls: {self._short(operation)} failed in {counts}"
            yield Clue(self._names[service], "origin", strength, reason, spreads=True)

    def _stopped_calls(self) -> Iterator[Clue]:
        spans = self._spans
        callers = self._request[spans.parent[self._called]]
        made: dict[tuple[int, ...], list[tuple[int, Ints]]] = defaultdict(list)
        keys = spans.service[callers], spans.operation[callers], spans.service[self._called]
        for (*request, callee), rows in _groups(self._called, *keys):
            made[tuple(request)].append((callee, rows))
        unanswered = np.zeros(len(spans.failed), bool)
        unanswered[self._request[spans.failed & spans.is_client & (self._children == 0) & self._now]] = True

        for request, rows in self._requests():
            stopped: list[tuple[float, float, int, str]] = []
            for callee, calls in made[request]:
                calling = self._request[spans.parent[calls]]
                distinct = np.unique(calling)
                (before, now), (all_before, all_now) = (
                    np.bincount(self._now[one], None, 2) for one in (distinct, rows)
                )
                # A call that most requests never made comes and goes with what users do.
                if 2 * before > all_before and now * all_before <= _STOPPED * before * all_now:
                    strength, counts = self._shift(distinct, rows)
                    delay = float((spans.start[calls] - spans.start[calling]).mean())
                    stopped.append((delay, -strength, callee, counts))
            if (strongest := max((strength for _, strength, _, _ in stopped), default=0)) < FAINT:
                continue
            # The calls after the first missing one are lost with it.
            _, _, callee, counts = min(call for call in stopped if call[1] >= strongest / 2)
            caller, callee, operation = self._names[request[0]], self._names[callee], self._short(request[1])
            if unanswered[rows].sum() >= _LEAST_NOW:
                reason = f"calls from {caller} fail without reaching it: {operation} reached it in {counts}"
                yield Clue(callee, "unanswered", strongest, reason, spreads=True)
            else:
                reason = f"{operation} ends early: it went on to call {callee} in {counts}"
                yield Clue(caller, "calls", strongest, reason, spreads=True)

    def _requests(self) -> Iterator[tuple[tuple[int, ...], Ints]]:
        return _groups(self._entries, self._spans.service[self._entries], self._spans.operation[self._entries])

    def _shift(self, some: Ints, requests: Ints) -> tuple[float, str]:
        hits, trials = (
            np.bincount(self._spans.window[rows], minlength=self._spans.windows).astype(float)
            for rows in (some, requests)
        )
        counts = f"{hits[-1]:,.0f} of {trials[-1]:,.0f} requests, against {hits[:-1].sum():,.0f} of "
        return float(shift(hits[None], trials[None])[0]), f"{counts}{trials[:-1].sum():,.0f} before"

    def _short(self, operation: int) -> str:
        return one_line(self._names[operation], 80)


def _groups(rows: Ints, *keys: Ints) -> Iterator[tuple[tuple[int, ...], Ints]]:
    if len(rows):
        order = np.lexsort(keys)
        ordered = np.stack(keys)[:, order]
        cuts = np.flatnonzero(np.diff(ordered, axis=1).any(axis=0)) + 1
        firsts: list[list[int]] = ordered[:, np.append(0, cuts)].T.tolist()
        yield from zip((tuple(first) for first in firsts), np.split(rows[order], cuts), strict=True)


def _slowdown(milliseconds: Floats, now: Bools) -> tuple[float, str]:
    """How much slower it is, and words for that, which are empty if there are too few requests to tell.

    A fault may begin part of the way through the window, so the window is judged by its slower requests.
    """
    current, before = np.sort(milliseconds[now]), np.sort(milliseconds[~now])
    if len(current) < _LEAST_NOW or len(before) < _LEAST_BEFORE:
        return 0, ""
    level = current[int(0.6 * (len(current) - 1))]
    usual, high = before[len(before) // 2], before[int(0.8 * len(before))]
    strength = float((level - usual) / (high - usual + _NEGLIGIBLE_MS))
    return strength, f"is {number(level)} ms, usually {number(usual)} ms"
