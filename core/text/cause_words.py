"""What a line's words say about why something failed."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from .failure_words import is_change, words_of

_READ = 400
_DELIBERATE = re.compile(
    r"""
    \b(?: (?:re)?deploy(?:ed|ing)? | deployment\ (?:of|to|started|created|finished|succeeded) | rollout | rollback
        | roll(?:ed|ing)\ (?:out|back) | releas(?:e|ed|ing)\ (?:version|v?[\d<]) | upgrad(?:ed|ing) | migrat(?:ed|ion)
        | config(?:uration|map)?\ (?:change|reload|update|push)\w* | (?:changed|reloaded|updated)\ config\w*
        | (?:feature\ )?flag\ \S+\ (?:set|enabled|disabled|changed|turned) | scaled\ (?:up|down) )(?![/=-])
    """,
    re.IGNORECASE | re.VERBOSE,
)
_CHANGE_KINDS = {"deploy": "a deploy", "releas": "a release", "config": "a config change", "migrat": "a migration"}
_CALL_FAILED = re.compile(
    r"connect|time(?:d )?out|upstream|unavailable|unreachable|refused|reset by|\bdial|\bcall|request to|no such host"
    r"|deadline|bad gateway|returned|responded|\b50[234]\b",
    re.IGNORECASE,
)
_NAME = re.compile(r"(?<![\w-])(?<![^/]/)[\w-]+")
_PATH = re.compile(r"\S*/\S*|<\*>")
_EXCEPTION = re.compile(r"\w(?:Error|Exception)\b")
_FATAL = re.compile(r"\b(?:fatal|panic|critical|segfault)\b", re.IGNORECASE)
_SUCCESS = re.compile(r"success(?:ful)?|succeeded|completed|passed|resolved", re.IGNORECASE)
_OUTCOME = re.compile(r"status|state|result|outcome|conclusion|phase", re.IGNORECASE)
_EMPTY_WORDS = frozenset(
    """
    a after an and at back backoff bad by code container crash crashed crashloop delete deploy deployment ended err
    error event exit exited failed failure for from gateway get head http in internal is job late level loop message ms
    msg of off on patch pod post put reason request response restarting run runs running server service slow started
    status stuck take the to took true type unavailable unknown usually waiting warn warning was where with
    """.split()  # noqa: SIM905
)
_WORDS_THAT_TELL = 2


class KnownCause(NamedTuple):
    words: str
    phrase: str
    advice: str


KNOWN_CAUSES = (
    KnownCause(
        r"oom.?kill|out.?of.?memory|memoryerror|cannot allocate memory|\boom\b",
        "it runs out of memory",
        "Raise its memory limit, or find what has begun to use more.",
    ),
    KnownCause(
        r"no space left|enospc|disk (?:is )?full|diskpressure|disk quota",
        "a disk is full",
        "Free space on that disk or enlarge it.",
    ),
    KnownCause(
        r"image.?pull|pull image|invalidimagename",
        "its image cannot be pulled",
        "Check the image's name and tag, and the registry's credentials.",
    ),
    KnownCause(
        r"failedscheduling|unschedulable|insufficient (?:cpu|memory)",
        "no node can take it",
        "Add capacity, or lower what it requests.",
    ),
    KnownCause(r"no worker has started", "no worker picks up its runs", "Start a worker for its work pool."),
    KnownCause(
        r"certificate.{0,40}(?:expired|verif|unknown|invalid|signed)|\bx509\b|(?:tls|ssl) handshake",
        "a TLS certificate is not accepted",
        "Check that certificate's dates and chain, and renew it.",
    ),
    KnownCause(
        r"too many (?:connections|clients)|pool (?:is )?(?:exhausted|timeout|limit)|connection slots",
        "it has run out of connections",
        "Find what holds the connections, or raise their limit.",
    ),
    KnownCause(
        r"no such host|name or service not known|nxdomain|could not resolve|getaddrinfo|unknownhost",
        "a host name does not resolve",
        "Check that name in its configuration, and DNS.",
    ),
    KnownCause(
        r"connection.?(?:refused|reset)|econn(?:refused|reset)|(?:not|n't|to) connect\b|no route to host",
        "something it depends on does not answer",
        "Check that the address in this line is up and reachable from it.",
    ),
    KnownCause(
        r"(?:permission|access) denied|authentication failed|invalid (?:credentials|api key)|token (?:has )?expired",
        "it is refused access",
        "Check its credentials and permissions for a recent change or expiry.",
    ),
    KnownCause(
        r"rate.?limit|too many requests|quota exceeded",
        "it is being rate limited",
        "Slow its calls down, or raise the quota.",
    ),
)


def known_cause(line: str, name: str) -> KnownCause | None:
    """Paths and the entity's own `name` say nothing: a job may be called `oom-test`."""
    said = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "", _PATH.sub(" ", line[:_READ]))
    return next((cause for cause in KNOWN_CAUSES if re.search(cause.words, said, re.IGNORECASE)), None)


def is_grave(line: str, name: str) -> bool:
    """Whether one such line is enough to explain an outage."""
    return _FATAL.search(line[:_READ]) is not None or known_cause(line, name) is not None


def reports_success(label: str, value: str) -> bool:
    """Such an event is healthy whatever else it says: a resolved alert keeps its severity and its words."""
    return _SUCCESS.fullmatch(value) is not None and _OUTCOME.search(label) is not None


def tells_why(template: str, name: str, familiar: Iterable[str]) -> bool:
    """Whether a line says more than that something failed. `familiar` texts, such as labels, hold nothing new."""
    if known_cause(template, name) or _EXCEPTION.search(template):
        return True
    words = set(words_of(_PATH.sub(" ", template))) - _EMPTY_WORDS
    words.difference_update(*map(words_of, familiar))
    return sum(word.isalpha() for word in words) >= _WORDS_THAT_TELL


def reports_change(source: str, line: str) -> bool:
    """Whether someone changed the system. A restart is not such a change: it is as often the symptom."""
    return is_change("source", source) or _DELIBERATE.search(line[:_READ]) is not None


def kind_of_change(source: str, line: str) -> str:
    said = f"{source} {line[:_READ]}".lower()
    return next((kind for word, kind in _CHANGE_KINDS.items() if word in said), "a change")


def dependency_named(line: str, keys: Collection[str], own: str) -> str | None:
    """The other entity that a line about a failed call names, as a word or a host but not as part of a path."""
    if not _CALL_FAILED.search(line[:_READ]):
        return None
    return next((name for name in _NAME.findall(line[:_READ]) if name in keys and name != own), None)
