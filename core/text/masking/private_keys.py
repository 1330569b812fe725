"""Finds private keys, whether a key is in one text or each of its lines is an event of its own."""

import re

from .secret_values import MASK

_WHOLE = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
    r"((?=(?:\s|\\++[nr]){0,40}+(?:[\w+/]{16}|Proc-Type|Version|Comment))(?s:.)+?)(?=-----END|\Z)"
)
_END = re.compile(r"-----END [A-Z ]{0,30}PRIVATE KEY")
_LINE = r"""(?m)(?<![^\s"'])({})(?=$|["'\r]|\\++[nr"])"""
_FULL_LINE = re.compile(_LINE.format("[A-Za-z0-9+/=]{64}(?:[A-Za-z0-9+/=]{6})?"))
"""PEM breaks its lines at 64 characters, and OpenSSH at 70."""
_MOST_LINES_BETWEEN = 5
"""This many lines of other programs may come between a key's last line and its END line."""


def without_full_lines(text: str) -> str:
    """Masks the lines that can only be base64. Those of a certificate look the same as a key's, and go too."""
    return _FULL_LINE.sub(lambda match: MASK if _is_random(match[0]) else match[0], text)


def _is_random(line: str) -> bool:
    """A digest, a path or a long name has far fewer capitals, or no small letters."""
    return sum(map(str.isupper, line)) >= 12 and not line.isupper() and not line.isalpha()


def mask_keys(texts: list[str], rows: list[int]) -> None:
    """Masks the keys that begin or end in these rows. A key's short last line is known by the END line after it."""
    for row in rows:
        if "-----BEGIN" in texts[row]:
            texts[row] = _WHOLE.sub(lambda match: match[0][: match.start(1) - match.start()] + MASK, texts[row])
        elif end := _END.search(texts[row]):
            # What a logger puts before the END line, it also puts before the key's lines, so they start at one column.
            last_line = re.compile(_LINE.format("[A-Za-z0-9+/]{2,70}+={0,2}"))
            for earlier in range(max(row - _MOST_LINES_BETWEEN - 1, 0), row):
                if (found := last_line.match(texts[earlier], end.start())) and len(found[0]) % 2 == 0:
                    texts[earlier] = texts[earlier][: found.start()] + MASK + texts[earlier][found.end() :]
