"""Secrets are replaced as text comes in. The rest of the line stays."""

import re
from collections.abc import Sequence
from typing import NamedTuple

MASK = "[masked]"

# A name says that its value is secret when it ends like this: `db_password`, `X-Api-Key`, but not `max_tokens`.
_FIELD = r"""
    pass(?:word|wd|phrase|code)(?:\d|[_-]?(?:hash|confirm(?:ation)?))? | (?<![a-z])pass | pwd | credentials?
    | (?:secret|token)(?:[_-]?value)? | authorization | (?-i:(?:PASSWORD|SECRET|TOKEN)_(?:PROD|STAG|DEV|TEST)[A-Z]*+)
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
      | (?P<bare>(?: \[masked\] | [^\s"'&\\,;)}\]<>\[{(] | [&,;)}\]<>\[{(](?=[\w!@\#$%^*+-])(?![\w.%-]{1,40}=) )++) )"""
_SCHEME = r"(?:bearer|basic|token|digest|apikey|negotiate|ntlm|api-key|oauth|splunk|ssws|bot)"
_RANDOM = r"(?=[\w+/.~-]{0,40}?(?=(?:[A-Za-z]{0,30}+\d++){2})[A-Za-z0-9]{16})[\w+/.~-]++={0,2}"
"""This matches a mix of letters and digits unlike any word, host or UUID. Only this is masked after a doubtful name."""
_NOT_A_SECRET_KEY = ("cache", "dedup", "group", "idempotency", "lock", "object", "partition", "primary", "public", "s3")
_DOUBTFUL_NAME = rf"""
    (?: password | secret | token | api[ ]?key | jwt | sessionid
      | {"".join(f"(?<!{word})" for word in _NOT_A_SECRET_KEY)}[_-]key ) s?"""
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
"""This matches the start of a word, also after an escape such as `%20`."""


class _Rule(NamedTuple):
    hints: tuple[str, ...]
    """Every match holds one of these, in lower case. Looking for them is far cheaper than running the pattern."""
    pattern: str
    """Its last matched group is the secret."""
    after_hint: str = ""
    """This pattern follows the hint in every match. It narrows down hints that are common words."""


_STRING_INSIDE = r"""(?x)(\\{0,3}["']) (?:(?!\1).)++ \1
    ( (?i:(?<=name")|(?<=user")|(?<=type")|(?<=id")) \s*+:\s*+ "[^"]*+" | \s*+: )?"""
"""This matches a quoted string. Its second group is set for a key, or a pair like `"user": "bob"`, which both stay."""


_RULES = (
    _Rule(("private key",), r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----((?s:.)+?)(?=-----END|\Z)"),
    _Rule(("eyj",), rf"{_START}(eyJ[\w-]{{8,}}+(?:\.[\w-]++){{0,4}})"),
    _Rule(
        ("://",),
        r"://[^\s:/\"']{0,200}+:(?!\d+(?:/|\?\w+=))([^\s/\"]{1,400}|[^\s@\"]{1,400})@(?!sha256:)(?=[\w\[/])",
        "[^ ]{0,600}@",
    ),
    _Rule(("@tcp(", "@unix("), r"(?<=\w):([^\s:\"]{1,200})@(?:tcp|unix)\("),
    _Rule(("jdbc:oracle",), r"jdbc:oracle:\w{1,10}:\w{1,100}/([^\s@]{1,200})@"),
    _Rule(("://",), r"://([\w-]{20,400}+)(?::[\w-]{0,20}|:\[masked\])?@", "[^ ]{0,600}@"),
    _Rule(("cookie",), rf"""(?i)cookie{_QUOTE}?\s{{0,8}}[:=]\s{{0,8}}\[?{_QUOTE}?([\w.-]{{1,200}}+=[^\n"'\\]++)"""),
    _Rule(("bearer",), r"(?i)bearer(?: {1,8}|%20)((?![a-z]{1,15}(?![\w~+/=-]|\.\w))[\w.~+/=-]{6,}+)"),
    _Rule(("basic ",), r"Basic ((?=[A-Za-z+/]{0,200}[\d=])[A-Za-z0-9+/]{12,}+={0,2})"),
    _Rule(("authorization",), rf"(?i)authorization{_QUOTE}?[:=] ?\[?{_QUOTE}?[a-z-]{{2,20}} ({_RANDOM})"),
    _Rule(("digest ",), r"Digest [^\n]{0,600}?response=\\{0,3}\"(\w++)"),
    _Rule(
        _NAME_HINTS,
        rf"""(?ix)(?:{_FIELD})s? {_QUOTE}:[ ]? [\[{{] (?P<inside>(?:[^][{{}}]|\[masked\]){{1,20000}}+)""",
        r"""[\w-]{0,16}+[\\"']{1,4}: ?[\[{]""",
    ),
    _Rule(
        _NAME_HINTS,
        rf"""(?ix)(?P<name>{_NAME}) {_QUOTE}?(?:\]|%5D)?[ \t]{{0,8}}
             (?P<mark>=>|:=|[:=]|%3D|,\s{{0,20}}{_QUOTE}value{_QUOTE}:(?:\s?\{{{_QUOTE}stringValue{_QUOTE}:)?)
             (?P<gap>[ \t]{{0,8}}) (?:(?:[\[b]|(?:Some|Secret\w{{0,6}})\()(?={_QUOTE}))?
             (?:{_QUOTE}?{_SCHEME}[ ]{{1,8}})? {_VALUE}""",
        r"""[\w-]{0,20}+[\\"'\] \t]{0,13}+(?:[:=%]|,\s{0,20}\\{0,3}["']value)""",
    ),
    _Rule(
        ("password", "secret", "token", "key", "jwt", "sessionid"),
        rf"""(?ix){_DOUBTFUL_NAME} (?:[ ](?:is|was|provided|for[ ]\w{{1,40}}))?
             (?: {_QUOTE}?(?:[:=][ ]?|[ \t]){_QUOTE}? | {_QUOTE},[ ]?b?{_QUOTE}(?=[^"']{{16,400}}+["'][])]) )
             (?!/)({_RANDOM})""",
        r"""s?(?: (?:is|was|provided|for \w{1,40}))?[\\"':=, \t][\\"':=, b]{0,12}[\w+/.~-]{16}""",
    ),
    _Rule(
        ("--",), rf"(?ix)--(?:[a-z]{{1,20}}-){{0,3}}(?:password|token|secret|api-?key)[ ]{{1,8}}(?!-){_VALUE}", "[a-z]"
    ),
    _Rule(("curl ",), r"\s(?:-u|--user) ?[\"']?[^\s:]{1,100}:([^\s\"']++)"),
    _Rule(("mysql",), r"mysql(?:dump|admin)? [^\n]{0,200}?(?<= )-p([^\s\"]++)"),
    _Rule(
        ("sshpass ", "redis-cli ", "docker login "),
        r"(?:sshpass -p ?|redis-cli [^\n]{0,200}?(?<= )-a |docker login [^\n]{0,200}?(?<= )-p )([^\s\"]++)",
    ),
    _Rule(("identified by ",), r"(?i)identified by '([^'\n]++)'"),
    _Rule(("password ",), r"(?i)password (?:'([^'\n]++)'|(?:is|was|set to) ((?=[^\s\d]{0,60}\d)[^\s\"]{6,}+))"),
    _Rule(("</",), r"(?i)<\w{0,30}(?:password|secret|token|apikey)>([^<]++)</"),
    _Rule(("akia", "asia"), rf"{_START}((?:AKIA|ASIA)[A-Z0-9]{{16}})\b", "[a-z0-9]{16}"),
    _Rule(("aiza", "sg."), rf"{_START}(AIza[\w-]{{30,}}+|SG\.[\w-]{{20,30}}+\.[\w-]{{30,}}+)"),
    _Rule(
        ("sk-", "xox", "xapp-", "glpat-"),
        rf"{_START}(?<!-)((?:sk-(?=[\w-]{{0,200}}[A-Z\d])[\w-]{{8}}|xox[a-z]-|xapp-|glpat-)[\w-]{{10,}}+)",
    ),
    _Rule(
        ("k_live_", "k_test_", "whsec_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "pnu_", "pnb_", "hf_", "npm_"),
        rf"{_START}((?:[sr]k_live|[sr]k_test|whsec|gh[pousr]|pn[ub]|hf|npm)_[A-Za-z0-9]{{16,}}+)",
    ),
    _Rule(
        ("hvs.", "ya29.", "pypi-ag", "dop_v1_", "shpat_", "glsa_", "_pat_"),
        rf"{_START}((?:hvs\.|ya29\.|pypi-Ag|dop_v1_|shpat_|glsa_|dckr_pat_|github_pat_)[\w-]{{20,}}+)",
    ),
    _Rule(("telegram.org/bot",), r"telegram\.org/bot\d++:([\w-]++)"),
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
    r"|empty|incorrect|wrong|unknown|revoked|unauthorized|ok|success|yes)[.:]?"
)
_SENTENCE = re.compile(r"[A-Za-z][a-z]{0,14} [a-z]+\b(?![=:_])")
_FAILED_TO = re.compile(r"(?i)(?:(?:failed|unable) to|cannot|could not|error(?= \w+ing)) \w+ (?:(?!with|using)\w+ )?\Z")
_CAUSE = re.compile(r"[A-Za-z]+:? [a-zA-Z]")


def _is_value(match: re.Match[str]) -> bool:
    """Tells a secret from a sentence that goes on after the name, as in "invalid token: expired"."""
    if match.lastgroup != "bare":
        return True
    value, parts = match["bare"], match.groupdict()
    if value.lower() in _NO_VALUE or _VERDICT.fullmatch(value) or (parts.get("name") == "PWD" and value[0] == "/"):
        return False
    if parts.get("mark") == "=" and parts["gap"] and "=" in value.rstrip("="):
        return False  # The value is empty, and this is the next pair.
    if parts.get("name") == "pass" and (value.startswith(("http://", "https://")) or re.fullmatch(r"\d{1,3}", value)):
        return False  # This is nginx's proxy_pass, or a count of tests.
    goes_on = parts.get("mark") == ":" and parts["gap"] and _CAUSE.match(match.string, match.start("bare"))
    if goes_on and _FAILED_TO.search(match.string, max(match.start() - 60, 0), match.start()):
        return False  # "failed to read secret: permission denied"
    is_common_word = (parts.get("name") or "").lower() in ("auth", "token", "pass", "credentials")
    return not (is_common_word and parts["gap"] and (len(value) < 6 or _SENTENCE.match(match.string, match.end("gap"))))


def _hide(match: re.Match[str]) -> str:
    if not _is_value(match):
        return match[0]
    start, end = match.span(match.lastindex or 0)
    hidden = re.compile(_STRING_INSIDE).sub(_hide_string, match["inside"]) if match.lastgroup == "inside" else MASK
    return match.string[match.start() : start] + hidden + match.string[end : match.end()]


def _hide_string(match: re.Match[str]) -> str:
    return match[0] if match[2] else match[1] + MASK + match[1]


def without_colours(text: str) -> str:
    """Removes terminal colours, also as JSON spells them."""
    return re.compile(r"(?:\x1b|\\u001b)\[[0-9;]{0,40}m").sub("", text)


def _lowered(text: str) -> str:
    """Lowers text to look for hints, which are ASCII. Lowering other text takes up to sixteen bytes a character."""
    return text.lower() if text.isascii() else text.encode("ascii", "replace").lower().decode()


def _possible_hints(text: str) -> set[str]:
    """Rules out the hints that need a pair of letters which the text lacks. One pass saves most of the searches."""
    if len(text) < _LONG_TEXT:
        return _HINTS
    import numpy as np

    data, seen = text.encode(), np.zeros(1 << 16, np.bool_)
    for offset in (0, 1):
        seen[np.frombuffer(data, "<u2", (len(data) - offset) // 2, offset).astype(np.intp)] = True
    occurs = seen.tobytes()
    return {hint for hint, pairs in _LETTER_PAIRS.items() if all(occurs[pair] for pair in pairs)}


def mask_all(texts: Sequence[str]) -> list[str]:
    """Masks many texts, at little more than the cost of reading them when none holds a secret."""
    masked, whole = list(texts), _lowered("\n".join(texts))
    if "[" in whole and ("\x1b[" in whole or "u001b[" in whole):  # A colour can separate a name from its value.
        masked = list(map(without_colours, masked))
        whole = _lowered("\n".join(masked))
    if not (present := {hint for hint in _possible_hints(whole) if hint in whole}):
        return masked
    lowered = list(map(_lowered, masked))
    for rule in _RULES:
        rows: set[int] = set()
        for hint in present.intersection(rule.hints):
            if (cue := re.compile(re.escape(hint) + rule.after_hint).search)(whole):
                rows.update(row for row, text in enumerate(lowered) if hint in text and cue(text))
        for row in rows:
            masked[row] = re.compile(rule.pattern).sub(_hide, masked[row])
    return masked


def mask(text: str) -> str:
    return mask_all([text])[0]


def is_secret_name(name: str) -> bool:
    """Says whether a field of this name holds a secret, whatever its value looks like."""
    return re.compile(rf"(?ix)(?:{_FIELD}|cookie)$").search(name) is not None
