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
_MULTIPLIER, _SLOT_BITS = 0x9E3779 << 8, 17
"""These hash three letters to a slot. Four bytes are read at a time, and the multiplication pushes the fourth out."""
_SLOTS = {
    hint: [
        int.from_bytes(hint[at : at + 3].encode(), "little") * _MULTIPLIER % 2**32 >> 32 - _SLOT_BITS
        for at in range(len(hint) - 2)
    ]
    for hint in _HINTS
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
        """These hints occur in the batch."""
        return {hint for hint in (self._possible_hints() if self._is_long else _HINTS) if hint in self.lowered}

    def _possible_hints(self) -> Iterable[str]:
        """One pass notes every run of three letters in the batch, which rules out most hints without a search."""
        import numpy as np

        data, seen = self._bytes, np.zeros(1 << _SLOT_BITS, np.bool_)
        for offset in range(4):
            words = data[offset : offset + (len(data) - offset & ~3)].view("<u4")
            seen[(words * np.uint32(_MULTIPLIER) >> 32 - _SLOT_BITS).astype(np.intp)] = True
        occurs = seen.tobytes().__getitem__
        for hint, slots in _SLOTS.items():
            if all(map(occurs, slots)) if slots else ((data[:-1] == ord(hint[0])) & (data[1:] == ord(hint[1]))).any():
                yield hint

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
