"""A catalog's regular expressions, run under a time limit."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from ....catalog.errors import LimitError
from ..limits import PATTERN_BATCH_S, PATTERN_S

if TYPE_CHECKING:
    from regex import Match

T = TypeVar("T")
_USUAL_S = 0.0002
"""A call this quick is not counted against the limit, so a long file never adds up to it."""


class TimedPattern:
    """A pattern that raises ValueError on one slow value, and LimitError when it keeps being slow."""

    def __init__(self, pattern: str, owner: str) -> None:
        import regex

        self._pattern, self._owner, self._spent = regex.compile(pattern), owner, 0.0
        self._too_slow = f"the pattern of {owner} is too slow: past the limit of"

    def search(self, text: str) -> "Match[str] | None":
        return self._timed(lambda: self._pattern.search(text, timeout=PATTERN_S))

    def sub(self, replacement: str, text: str) -> str:
        import regex

        try:
            return self._timed(lambda: self._pattern.sub(replacement, text, timeout=PATTERN_S))
        except (regex.error, IndexError) as error:
            raise ValueError(f"the `replace` of {self._owner} is wrong: {error}") from None

    def _timed(self, call: Callable[[], T]) -> T:
        if self._spent > PATTERN_BATCH_S:
            raise LimitError(f"{self._too_slow} {PATTERN_BATCH_S:g}s a batch")
        started = time.perf_counter()
        try:
            return call()
        except TimeoutError:
            raise ValueError(f"{self._too_slow} {PATTERN_S}s a value") from None
        finally:
            # Time spent waiting for a busy machine is not the pattern's, so quick calls earn some back.
            self._spent = max(self._spent + min(time.perf_counter() - started, PATTERN_S) - _USUAL_S, 0)
