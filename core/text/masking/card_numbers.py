"""Finds the numbers of payment cards, and tells them from ids, times and counts of the same length."""

import re

from .secret_values import MASK

_NUMBER = re.compile(
    r"""(?x)[2-6] (?: (?<![\w.].)(?<![\w ]-.) | (?<=\\[nrt].) | (?<=%[23][0D].) )
    \d{3} (?: \d{10,15}+ | ([ +-])\d{4}\1\d{4}\1\d{4} | ([ +-])\d{6}\2\d{4,5}+ ) (?!\w|-\d|\.(?!0\b)\d)"""
)
_ISSUED = re.compile(r"(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[068]\d{12}")
"""These are the first digits and lengths of Visa, Mastercard, JCB, Discover, UnionPay, American Express and Diners."""
_CARD_WORD = re.compile(r"(?i)(?:card|visa|amex|(?<![a-z])(?:pan|cc))[a-z_ ]{0,12}\W{0,12}\Z")
_ID_NAME = re.compile(
    r"""(?x)(?: (?i: (?<![a-z])(?:ids?|ts|at|ns|seq|lsn|ref|run|job) | (?:trace|span|user|order|request|parent|tx|uu)id
                   | trace | span | order | invoice | tracking | time | stamp | nanos? | count | total | bytes | size
                   | offset | sequence | serial | version | hash | seed | nonce | imei | inode | duration )
              | [a-z](?:Id|ID|At) ) \W{0,12}\Z"""
)
_UNIT = re.compile(r" ?(?:ns|us|ms|bytes|rows|records)\b")
_DOUBLED = str.maketrans("0123456789", "0246813579")


def names_an_id(name: str) -> bool:
    """Says whether a number after this name is an id, a time or a count. One in ten of those passes the checksum."""
    return _ID_NAME.search(name[-24:]) is not None and not _CARD_WORD.search(name)


def without_cards(text: str) -> str:
    return _NUMBER.sub(_hidden, text)


def _hidden(match: re.Match[str]) -> str:
    separator = match[1] or match[2]
    digits = match[0].replace(separator, "") if separator else match[0]
    if not digits.isascii() or not _passes_luhn(digits):
        return match[0]
    before = match.string[max(match.start() - 40, 0) : match.start()]
    if _CARD_WORD.search(before):
        return MASK
    is_other = names_an_id(before) or before.endswith("/") or _UNIT.match(match.string, match.end())
    return MASK if _ISSUED.fullmatch(digits) and (separator or not is_other) else match[0]


def _passes_luhn(digits: str) -> bool:
    added = digits[::-2] + digits[-2::-2].translate(_DOUBLED)
    return (sum(added.encode()) - ord("0") * len(added)) % 10 == 0
