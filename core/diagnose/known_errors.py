"""What well-known error texts mean. This is data: to teach the diagnosis another error, add a row."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ..text.cause_words import LINE_START
from ..text.failure_words import words_of


class KnownError(NamedTuple):
    pattern: str
    meaning: str
    next_step: str
    example: str
    """A line that the row must match, which a test checks."""


KNOWN_ERRORS = (
    KnownError(
        r"oom.?kill|out.?of.?memory|memoryerror|cannot allocate memory|\boom\b",
        "it runs out of memory",
        "Raise its memory limit, or find what has begun to use more.",
        "java.lang.OutOfMemoryError: Java heap space",
    ),
    KnownError(
        r"no space left|enospc|disk (?:is )?full|diskpressure|disk quota",
        "a disk is full",
        "Free space on that disk or enlarge it.",
        "write /var/log/app.log: no space left on device",
    ),
    KnownError(
        r"image.?pull|pull image|invalidimagename",
        "its image cannot be pulled",
        "Check the image's name and tag, and the registry's credentials.",
        "Back-off pulling image: ImagePullBackOff",
    ),
    KnownError(
        r"failedscheduling|unschedulable|insufficient (?:cpu|memory)",
        "no node can take it",
        "Add capacity, or lower what it requests.",
        "0/3 nodes are available: 3 Insufficient cpu",
    ),
    KnownError(
        r"no worker has started",
        "no worker picks up its runs",
        "Start a worker for its work pool.",
        "no worker has started it",
    ),
    KnownError(
        r"certificate.{0,40}(?:expired|verif|unknown|invalid|signed)|\bx509\b|(?:tls|ssl) handshake",
        "a TLS certificate is not accepted",
        "Check that certificate's dates and chain, and renew it.",
        "x509: certificate has expired or is not yet valid",
    ),
    KnownError(
        r"too many (?:connections|clients)|pool (?:is )?(?:exhausted|timeout|limit)|connection slots",
        "it has run out of connections",
        "Find what holds the connections, or raise their limit.",
        "FATAL: sorry, too many clients already",
    ),
    KnownError(
        r"no such host|name or service not known|nxdomain|could not resolve|getaddrinfo|unknownhost",
        "a host name does not resolve",
        "Check that name in its configuration, and DNS.",
        "dial tcp: lookup db.internal: no such host",
    ),
    KnownError(
        r"connection.?(?:refused|reset)|econn(?:refused|reset)|(?:not|n't|to) connect\b|no route to host",
        "something it depends on does not answer",
        "Check that the address in this line is up and reachable from it.",
        "dial tcp 10.0.0.1:5432: connection refused",
    ),
    KnownError(
        r"(?:permission|access) denied|authentication failed|invalid (?:credentials|api key)|token (?:has )?expired",
        "it is refused access",
        "Check its credentials and permissions for a recent change or expiry.",
        "password authentication failed for user app",
    ),
    KnownError(
        r"rate.?limit|too many requests|quota exceeded",
        "it is being rate limited",
        "Slow its calls down, or raise the quota.",
        "429 Too Many Requests",
    ),
)
_PATH = re.compile(r"\S*/\S*|<\*>")
_EXCEPTION = re.compile(r"\w(?:Error|Exception)\b")
_FATAL = re.compile(r"\b(?:fatal|panic|critical|segfault)\b", re.IGNORECASE)
_EMPTY_WORDS = frozenset(
    """
    a after an and at back backoff bad by code container crash crashed crashloop delete deploy deployment ended err
    error event exit exited failed failure for from gateway get head http in internal is job late level loop message ms
    msg of off on patch pod post put reason request response restarting run runs running server service slow started
    status stuck take the to took true type unavailable unknown usually waiting warn warning was where with
    """.split()  # noqa: SIM905
)
_WORDS_THAT_TELL = 2


def known_error(line: str, name: str) -> KnownError | None:
    """Paths and the entity's own `name` are not searched, since a job may be called `oom-test`."""
    said = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "", _PATH.sub(" ", line[:LINE_START]))
    return next((error for error in KNOWN_ERRORS if re.search(error.pattern, said, re.IGNORECASE)), None)


def is_grave(line: str, name: str) -> bool:
    """Whether one such line is enough to explain an outage."""
    return _FATAL.search(line[:LINE_START]) is not None or known_error(line, name) is not None


def tells_why(template: str, name: str, familiar: Iterable[str]) -> bool:
    """Whether a line says more than that something failed. Words of the `familiar` texts, such as labels, do not."""
    if known_error(template, name) or _EXCEPTION.search(template):
        return True
    words = set(words_of(_PATH.sub(" ", template))) - _EMPTY_WORDS
    words.difference_update(*map(words_of, familiar))
    return sum(word.isalpha() for word in words) >= _WORDS_THAT_TELL
