"""Secrets are replaced as text comes in. The rest of the line stays."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

MASK = "[masked]"

# A name says that its value is secret when it ends like this: `db_password`, `X-Api-Key`, but not `max_tokens`.
_NAME = (
    r"pass(?:word|wd|phrase|code)|(?<![a-z])pass|pwd|secret|token|credentials?|authorization|(?<![a-z])auth"
    r"|auth[_-]?(?:string|value)|(?:api|access|secret|private|account|signing|encryption|master|license|client|app"
    r"|auth|subscription|shared|routing)[_. -]?key(?:[_-](?:data|base))?|signature|(?<=[?&])(?:sig|key)|sess(?:ion)?_?id"
)
_SECRET_NAME = re.compile(rf"(?:{_NAME}|cookie)$", re.IGNORECASE)
_NAME_HINTS = ("pass", "pwd", "secret", "token", "credential", "auth", "key", "sig", "sess")
_VALUE = r"""
    (?: \\"(?P<escaped>(?:(?!\\").)+)
      | "(?P<double>(?:[^"\\\n]|\\.)++)
      | '(?P<single>(?:[^'\\\n]|\\.)++)
      | (?P<bare>(?:\[masked\]|[^\s"'&\\,;)}\]<>\[{(]|[&,;)}\]<>\[{(](?=[\w!@$%^*+-])(?![\w.-]{1,40}=))++) )"""
_SCHEME = r"(?:bearer|basic|token|digest|apikey|negotiate|ntlm)"
# After `name:` these are the sentence going on, not a value: "invalid token: expired".
_NOT_A_VALUE = re.compile(
    r"(?:\[masked\]|null|none|nil|true|false|undefined|\*+|expired|invalid|missing|required|failed|failure|denied|error"
    r"|not|no|is|has|the|unable|cannot|could|empty|incorrect|unknown|revoked|unauthorized|ok)[.:]?",
    re.IGNORECASE,
)


class _Rule(NamedTuple):
    hints: tuple[str, ...]
    """Lower-case text that any match holds. Looking for it is far cheaper than the pattern."""
    pattern: str
    """Its last matched group is the secret."""


_RULES = (
    _Rule(("private key",), r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----((?s:.)+?)(?=-----END|\Z)"),
    _Rule(("eyj",), r"(?<![A-Za-z0-9])(eyJ[\w-]{8,}+(?:\.[\w-]*+){0,4})"),
    _Rule(("@",), r"://[^\s:/@\"']{0,200}+:([^\s/\"]{1,400}|(?!\d+/)[^\s@\"]{1,400})@(?=[\w\[/])"),
    _Rule(("@",), r"://([\w-]{20,400}+)@"),
    _Rule(("cookie",), r"""(?i)cookie\\?["']?[ \t]{0,8}[:=][ \t]{0,8}\[?\\?["']?([\w.-]{1,200}+=[^\n"'\\]++)"""),
    _Rule(("bearer",), r"(?i)\bbearer(?: +|%20)((?![a-z]{1,15}(?![\w~+/=-]|\.\w))[\w.~+/=-]{6,}+)"),
    _Rule(("basic ",), r"\bBasic ((?=[A-Za-z+/]{0,200}[\d=])[A-Za-z0-9+/]{12,}+={0,2})"),
    _Rule(
        _NAME_HINTS,
        rf"""(?ix)(?:{_NAME.replace(" ", "[ ]").replace("[_.[ ]-]", "[_. -]")})
             (?:\\?["'])?\]?[ \t]{{0,8}}(?:=>|:=|[:=]|%3D)[ \t]{{0,8}}(?:\[(?=\\?["'])|b(?=["']))?
             (?:(?:\\?["'])?{_SCHEME}[ ]+)?{_VALUE}""",
    ),
    _Rule(("--",), rf"(?ix)--(?:[a-z]{{1,20}}-){{0,3}}(?:password|passwd|token|secret|api-?key)[ ]+(?!-){_VALUE}"),
    _Rule(("curl ",), r"\s(?:-u|--user) ?[\"']?[^\s:]{1,100}:([^\s\"']++)"),
    _Rule(("password '",), r"(?i)password '([^'\n]++)'"),
    _Rule(("</",), r"(?i)<\w{0,30}(?:password|secret|token|apikey)>([^<]++)</"),
    _Rule(("akia", "asia"), r"\b((?:AKIA|ASIA)[A-Z0-9]{16})\b"),
    _Rule(("aiza",), r"\b(AIza[\w-]{30,}+)"),
    _Rule(("sk-", "xox", "glpat-"), r"(?<![\w-])((?:sk-(?=[\w-]{0,200}[A-Z\d])[\w-]{8}|xox[a-z]-|glpat-)[\w-]{10,}+)"),
    _Rule(
        ("k_live_", "k_test_", "whsec_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "pnu_", "pnb_", "hf_", "npm_"),
        r"\b((?:[sr]k_live|[sr]k_test|whsec|gh[pousr]|pn[ub]|hf|npm)_[A-Za-z0-9]{16,}+|github_pat_\w{20,}+)",
    ),
    _Rule(("hooks",), r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord\.com/api/webhooks)/([\w/-]++)"),
)
_HINTS = tuple(dict.fromkeys(hint for rule in _RULES for hint in rule.hints))
# Searching for one character is many times faster than for several, and often rules a hint out.
_RAREST = {hint: min(hint, key="@<'zxjqkw_-yvbgfhpmudlcsnroiate /".index) for hint in _HINTS}


def _hide(match: re.Match[str]) -> str:
    group = match.lastindex or 0
    if match[group] == MASK or (match.lastgroup == "bare" and _NOT_A_VALUE.fullmatch(match[group])):
        return match[0]
    start, end = match.span(group)
    return match.string[match.start() : start] + MASK + match.string[end : match.end()]


@cache
def _substitution(pattern: str) -> Callable[[Callable[[re.Match[str]], str], str], str]:
    return re.compile(pattern).sub


def _hints_in(lowered: str) -> set[str]:
    return {hint for hint, rarest in _RAREST.items() if rarest in lowered and hint in lowered}


def mask_all(texts: Sequence[str]) -> list[str]:
    """`mask` for many texts, at little more than the cost of reading them when none holds a secret."""
    masked = list(texts)
    if not (present := _hints_in("\n".join(texts).lower())):
        return masked
    lowered = [text.lower() for text in texts]
    for rule in _RULES:
        if hints := present.intersection(rule.hints):
            substitute = _substitution(rule.pattern)
            for index in {index for hint in hints for index, text in enumerate(lowered) if hint in text}:
                masked[index] = substitute(_hide, masked[index])
    return masked


def mask(text: str) -> str:
    return mask_all([text])[0]


def is_secret_name(name: str) -> bool:
    """Whether a field of this name holds a secret, whatever its value looks like."""
    return _SECRET_NAME.search(name) is not None
