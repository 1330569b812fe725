"""Secrets are replaced as text comes in. The rest of the line stays."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

MASK = "[masked]"

# A name says that its value is secret when it ends like this: `db_password`, `X-Api-Key`, but not `max_tokens`.
_FIELD = r"""
    pass(?:word|wd|phrase|code) | (?<![a-z])pass | pwd | secret | token | credentials? | authorization
    | auth[_-]?(?:string|value) | (?:j|php)sess(?:ion)?id
    | (?:api|access|secret|private|account|signing|encryption|master|license|client|app|auth|subscription|shared)
      [_.\ -]?key(?:[_-](?:data|base))?"""
_NAME = rf"{_FIELD} | (?<![a-z])auth | signature(?==) | (?<=[?&])(?:sig|key)(?==) | (?-i:[A-Z]_KEY(?==))"
_NAME_HINTS = ("pass", "pwd", "secret", "token", "credential", "auth", "key", "sig", "sess")
_QUOTE = r"""(?:\\{0,3}["'])"""
_VALUE = r"""
    (?: \\{1,3}"(?P<escaped>(?:(?!\\{1,3}").)++)
      | "(?P<double>(?:[^"\\\n]|\\.)++)
      | '(?P<single>(?:[^'\\\n]|\\.)++)
      | (?P<bare>(?: \[masked\] | [^\s"'&\\,;)}\]<>\[{(] | [&,;)}\]<>\[{(](?=[\w!@\#$%^*+-])(?![\w.-]{1,40}=) )++) )"""
_SCHEME = r"(?:bearer|basic|token|digest|apikey|negotiate|ntlm)"
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
"""Of a word, also where an escape stands before it."""


class _Rule(NamedTuple):
    hints: tuple[str, ...]
    """Lower-case text that any match holds. Looking for it is far cheaper than the pattern."""
    pattern: str
    """Its last matched group is the secret."""
    after_hint: str = ""
    """What follows a hint in any match, for hints that are common words."""


_RULES = (
    _Rule(("private key",), r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----((?s:.)+?)(?=-----END|\Z)"),
    _Rule(("eyj",), rf"{_START}(eyJ[\w-]{{8,}}+(?:\.[\w-]++){{0,4}})"),
    _Rule(("://",), r"://[^\s:/\"']{0,200}+:([^\s/\"]{1,400}|(?!\d+[/?])[^\s@\"]{1,400})@(?=[\w\[/])", "[^ ]{0,600}@"),
    _Rule(("://",), r"://([\w-]{20,400}+)(?::[\w-]{0,20}|:\[masked\])?@", "[^ ]{0,600}@"),
    _Rule(("cookie",), rf"""(?i)cookie{_QUOTE}?\s{{0,8}}[:=]\s{{0,8}}\[?{_QUOTE}?([\w.-]{{1,200}}+=[^\n"'\\]++)"""),
    _Rule(("bearer",), r"(?i)bearer(?: {1,8}|%20)((?![a-z]{1,15}(?![\w~+/=-]|\.\w))[\w.~+/=-]{6,}+)"),
    _Rule(("basic ",), r"Basic ((?=[A-Za-z+/]{0,200}[\d=])[A-Za-z0-9+/]{12,}+={0,2})"),
    _Rule(
        _NAME_HINTS,
        rf"""(?ix)(?P<name>{_NAME}) {_QUOTE}?\]?[ \t]{{0,8}} (?P<mark>=>|:=|[:=]|%3D|,\s{{0,20}}{_QUOTE}value{_QUOTE}:)
             (?P<gap>[ \t]{{0,8}}) (?:[\[b](?={_QUOTE}))? (?:{_QUOTE}?{_SCHEME}[ ]{{1,8}})? {_VALUE}""",
        r"""[\w-]{0,10}+[\\"'\] \t]{0,13}+(?:[:=%]|,\s{0,20}\\{0,3}["']value)""",
    ),
    _Rule(
        ("--",), rf"(?ix)--(?:[a-z]{{1,20}}-){{0,3}}(?:password|token|secret|api-?key)[ ]{{1,8}}(?!-){_VALUE}", "[a-z]"
    ),
    _Rule(("curl ",), r"\s(?:-u|--user) ?[\"']?[^\s:]{1,100}:([^\s\"']++)"),
    _Rule(("mysql",), r"mysql(?:dump|admin)? [^\n]{0,200}?(?<= )-p([^\s\"]++)"),
    _Rule(("password ",), r"(?i)password (?:'([^'\n]++)'|(?:is|was|set to) ((?=[^\s\d]{0,60}\d)[^\s\"]{6,}+))"),
    _Rule(("</",), r"(?i)<\w{0,30}(?:password|secret|token|apikey)>([^<]++)</"),
    _Rule(("akia", "asia"), rf"{_START}((?:AKIA|ASIA)[A-Z0-9]{{16}})\b", "[a-z0-9]{16}"),
    _Rule(("aiza", "sg."), rf"{_START}(AIza[\w-]{{30,}}+|SG\.[\w-]{{20,30}}+\.[\w-]{{30,}}+)"),
    _Rule(
        ("sk-", "xox", "xapp-", "glpat-"),
        rf"{_START}(?<!-)((?:sk-(?=[\w-]{{0,200}}[A-Z\d])[\w-]{{8}}|xox[a-z]-|xapp-|glpat-)[\w-]{{10,}}+)",
    ),
    _Rule(
        (
            "k_live_",
            "k_test_",
            "whsec_",
            "ghp_",
            "gho_",
            "ghu_",
            "ghs_",
            "ghr_",
            "_pat_",
            "pnu_",
            "pnb_",
            "hf_",
            "npm_",
        ),
        rf"{_START}((?:[sr]k_live|[sr]k_test|whsec|gh[pousr]|pn[ub]|hf|npm)_[A-Za-z0-9]{{16,}}+|github_pat_\w{{20,}}+)",
    ),
    _Rule(
        ("hooks.slack", "webhook"),
        r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord\.com/api/webhooks|office\.com/webhookb2)"
        r"/([\w/@-]++)",
    ),
)
_HINTS = {hint for rule in _RULES for hint in rule.hints}
_LETTER_PAIRS = {
    hint: [int.from_bytes(hint[at : at + 2].encode(), "little") for at in range(len(hint) - 1)] for hint in _HINTS
}
_LONG_TEXT = 20_000

_NO_VALUE = frozenset(("null", "none", "nil", "<nil>", "true", "false", "undefined"))
_VERDICT = re.compile(
    r"(?i)(?:expired|invalid|missing|required|failed|failure|denied|error|not|no|is|has|the|unable|cannot|could|must"
    r"|empty|incorrect|wrong|unknown|revoked|unauthorized|ok|success)[.:]?"
)
_SENTENCE = re.compile(r"[A-Za-z][a-z]{0,14} [a-z]+\b(?![=:_])")


def _is_value(match: re.Match[str]) -> bool:
    """After `name:` a sentence may go on instead: "invalid token: expired", "auth: user bob signed in"."""
    if match.lastgroup != "bare":
        return True
    value, parts = match["bare"], match.groupdict()
    if value.lower() in _NO_VALUE or _VERDICT.fullmatch(value) or (parts.get("name") == "PWD" and value[0] == "/"):
        return False
    if parts.get("mark") == "=" and parts["gap"] and "=" in value.rstrip("="):
        return False  # an empty value, and then the next pair
    is_common_word = (parts.get("name") or "").lower() in ("auth", "token", "pass", "credentials")
    return not (is_common_word and parts["gap"] and (len(value) < 6 or _SENTENCE.match(match.string, match.end("gap"))))


def _hide(match: re.Match[str]) -> str:
    if not _is_value(match):
        return match[0]
    start, end = match.span(match.lastindex or 0)
    return match.string[match.start() : start] + MASK + match.string[end : match.end()]


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def without_colours(text: str) -> str:
    """Terminal colours, also as JSON spells them."""
    return _compiled(r"(?:\x1b|\\u001b)\[[0-9;]{0,40}m").sub("", text)


def _possible_hints(text: str) -> set[str]:
    """Noting which pairs of letters a long text holds costs as much as three searches, and saves most of the forty."""
    if len(text) < _LONG_TEXT:
        return _HINTS
    import numpy as np

    data, seen = text.encode(errors="replace"), np.zeros(1 << 16, np.bool_)
    for offset in (0, 1):
        seen[np.frombuffer(data, "<u2", (len(data) - offset) // 2, offset).astype(np.intp)] = True
    occurs = seen.tobytes()
    return {hint for hint, pairs in _LETTER_PAIRS.items() if all(occurs[pair] for pair in pairs)}


def mask_all(texts: Sequence[str]) -> list[str]:
    """`mask` for many texts, at little more than the cost of reading them when none holds a secret."""
    masked, whole = list(texts), "\n".join(texts).lower()
    if "[" in whole and ("\x1b[" in whole or "u001b[" in whole):  # a colour can stand between a name and its value
        masked = list(map(without_colours, masked))
        whole = "\n".join(masked).lower()
    if not (present := {hint for hint in _possible_hints(whole) if hint in whole}):
        return masked
    lowered = [text.lower() for text in masked]
    for rule in _RULES:
        rows: set[int] = set()
        for hint in present.intersection(rule.hints):
            if (cue := _compiled(re.escape(hint) + rule.after_hint).search)(whole):
                rows.update(row for row, text in enumerate(lowered) if hint in text and cue(text))
        for row in rows:
            masked[row] = _compiled(rule.pattern).sub(_hide, masked[row])
    return masked


def mask(text: str) -> str:
    return mask_all([text])[0]


def is_secret_name(name: str) -> bool:
    """Whether a field of this name holds a secret, whatever its value looks like."""
    return _compiled(rf"(?ix)(?:{_FIELD}|cookie)$").search(name) is not None
