"""Picks out the few texts of a batch that are worth a pattern's time, by looking at the whole batch at once."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING

from .secret_patterns import RULES

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_HINTS = {hint for rule in RULES for hint in rule.hints} | {"private key", "%40"}
_LETTER_PAIRS = {
    hint: [int.from_bytes(hint[at : at + 2].encode(), "little") for at in range(len(hint) - 1)] for hint in _HINTS
}
_LONG_TEXT = 20_000
"""From this size on numpy pays for itself. A command that masks only one message never imports it."""


class Candidates:
    def __init__(self, texts: Sequence[str]) -> None:
        self._texts, whole = texts, "\n".join(texts)
        # Hints are ASCII. Lowering other text would take up to sixteen bytes a character, and might change its length.
        self.lowered = whole.lower() if whole.isascii() else whole.encode("ascii", "replace").lower().decode()
        self._is_long = len(whole) >= _LONG_TEXT

    @cached_property
    def hints(self) -> set[str]:
        """These hints occur in the batch. One pass over its pairs of letters rules out most without a search."""
        possible: Iterable[str] = _HINTS
        if self._is_long:
            import numpy as np

            seen = np.zeros(1 << 16, np.bool_)
            for data in (self._bytes, self._bytes[1:]):
                seen[data[: len(data) & ~1].view("<u2").astype(np.intp)] = True
            occurs = seen.tobytes()
            possible = [hint for hint, pairs in _LETTER_PAIRS.items() if all(map(occurs.__getitem__, pairs))]
        return {hint for hint in possible if hint in self.lowered}

    def rows_with(self, cue: str) -> list[int]:
        """Gives the rows in which this pattern occurs, in lower case."""
        search, rows, position = re.compile(cue).search, list[int](), 0
        while found := search(self.lowered, position):
            rows.append(bisect_right(self._ends, found.start()))
            position = self._ends[rows[-1]]
        return rows

    def rows_with_long_numbers(self) -> list[int]:
        """Gives the rows that may hold a card number. No card starts with 1, as the times since the epoch do."""
        if not self._is_long:
            return self.rows_with(r"[2-6]\d{3}[\d +-]{10}")
        data = self._bytes
        digit = data - ord("0") < 10
        two = digit[:-1] & digit[1:]
        four = two[:-2] & two[2:]  # four[i] says that four digits start at i.
        size = len(four) - 12
        # Digits fill these places in a plain number, in groups of 4-4-4-4, and in groups of 4-6-5.
        found = four[:size] & four[5 : size + 5] & (four[10 : size + 10] | four[12:])
        found[1:] &= ~digit[: size - 1]
        starts = found.nonzero()[0]
        return self._rows_at(starts[data[starts] - ord("2") < 5].tolist())

    def rows_with_long_words(self) -> list[int]:
        """Gives the rows that may hold a line of base64, which fills seven aligned blocks of eight bytes."""
        if not self._is_long:
            return self.rows_with(r"(?<![a-z0-9+/=])[a-z0-9+/=]{64}")
        data = self._bytes[: len(self._bytes) & ~7]
        fits = (data - ord("a") < 26) | (data - ord("/") < 11) | (data == ord("+")) | (data == ord("="))
        full = fits.view("<u8") == 0x0101010101010101
        for step in (1, 2, 3):
            full = full[:-step] & full[step:]
        return self._rows_at((full.nonzero()[0] * 8).tolist())

    def _rows_at(self, positions: list[int]) -> list[int]:
        return list({bisect_right(self._ends, position) for position in positions})

    @cached_property
    def _bytes(self) -> "NDArray[np.uint8]":
        import numpy as np

        return np.frombuffer(self.lowered.encode() + b"  ", np.uint8)  # The tests above read past a number's end.

    @cached_property
    def _ends(self) -> list[int]:
        return list(accumulate(len(text) + 1 for text in self._texts))
