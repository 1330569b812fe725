"""Replaces the user part of an email address with a stand-in, which is the same wherever that address occurs."""

import re
from functools import lru_cache
from hashlib import blake2b

_STAND_IN = re.compile(r"masked-[0-9a-f]{12}")
_DOMAIN = r"((?:[^\W_][\w-]{0,62}+\.){1,8}[^\W\d_]{2,24}+)(?![\w@-])"
_AT_DOMAIN = {"@": re.compile(f"@{_DOMAIN}"), "%40": re.compile(f"%40{_DOMAIN}")}
# This reads backwards from the `@`, which is many times quicker than trying each word as the start of an address.
# It stops at an escape, such as `\n`, `\u003c` or `%3D`, and takes the apostrophe of `o'brien`.
_USER_BACKWARDS = re.compile(r"(?:(?![nrt]\\|[0-9a-f]{4}u\\|[0-9A-F][23]%)[\w.+-]|B2%|'(?=[oOdD]\b)){1,64}+")
_NOT_MAIL = re.compile(
    r"\.(?:service|socket|timer|slice|scope|mount|target|png|jpe?g|gif|svg|webp|js|css|json|ya?ml|jar|log|x"
    r"|internal|localdomain|svc|cluster\.local|gserviceaccount\.com)$|^(?:openssh\.com|libssh\.org)$|^v?\d++\.\d"
)
"""These are systemd units, files, versions, ciphers and machines, such as `getty@tty1.service` or `logo@2x.png`."""
_NO_PERSON = re.compile(rf"{_STAND_IN.pattern}|[0-9a-f-]{{32}}")
"""This matches a stand-in, and the random id of a message or a machine."""
_LOGINS = frozenset(("git", "root", "ubuntu", "ec2-user", "rabbit", "celery"))
_REMOTE_PATH = re.compile(r":(?:[/~]|\d{1,5}\b|[\w.-]++/| Permission denied \()|'s password")
_REMOTE_COMMAND = re.compile(r"""\b(?:ssh|scp|sftp|rsync)["',]* (?:["']?-\w++["',]* (?:[^\s@]++ )??)*["']?\Z""")
LOGIN_HINTS = ("ssh", "scp", "sftp", "rsync", "denied (", "'s password")
"""With one of these in its line, `user@host` may be a login."""


def stand_in(salt: bytes, value: str) -> str:
    """Without the salt, no one can test a guess of what the stand-in stands for."""
    if _STAND_IN.fullmatch(value):
        return value
    return "masked-" + blake2b(value.encode(errors="replace"), key=salt, digest_size=6).hexdigest()


def all_without_users(texts: list[str], salt: bytes, logins: list[int]) -> list[str]:
    """`logins` are the rows that hold one of `LOGIN_HINTS`. Elsewhere a word alone decides, so results are reused."""
    masked = list(texts)
    for row, text in enumerate(texts):
        if (at := text.find("@")) >= 0:
            before, rest = text[:at], text[at:]
            word, end = before.rpartition(" ")[2].rpartition('"')[2], rest.partition(" ")[0].partition('"')[0]
            if len(word) + len(end) < 200 and rest.count("@") == 1 and "%40" not in text:
                masked[row] = before[: at - len(word)] + _word_without_user(word + end, salt) + rest[len(end) :]
            else:
                masked[row] = without_users(text, salt)
        elif "%40" in text:
            masked[row] = without_users(text, salt)
    for row in logins:
        masked[row] = without_users(texts[row], salt)
    return masked


def without_users(text: str, salt: bytes) -> str:
    for sign, pattern in _AT_DOMAIN.items():
        if sign in text:
            text = _replaced(text, pattern, salt)
    return text


_word_without_user = lru_cache(maxsize=20_000)(without_users)


def _replaced(text: str, at_domain: re.Pattern[str], salt: bytes) -> str:
    pieces: list[str] = []
    done = 0
    for match in at_domain.finditer(text):
        at, domain = match.start(), match[1]
        found = _USER_BACKWARDS.match(text[max(at - 72, done) : at][::-1])
        user = found[0][::-1].lstrip(".+-") if found else ""
        is_mail = user and user not in _LOGINS and not _NO_PERSON.search(user) and not _NOT_MAIL.search(domain)
        # Kerberos names a service like `HTTP/web1.example.com@EXAMPLE.COM`.
        is_service = domain.isupper() and user.islower() and text.endswith("/", 0, at - len(user))
        if is_mail and not is_service and not _is_login(text, at - len(user), match.end()):
            pieces += text[done : at - len(user)], stand_in(salt, f"{user.replace('%2B', '+')}@{domain}".lower())
            done = at
    return "".join(pieces) + text[done:]


def _is_login(text: str, start: int, end: int) -> bool:
    """Says whether this `user@host` names an account on a machine, in a URL or in a command such as `ssh`."""
    if text.endswith("://", 0, start):
        return not text.startswith((":[masked]@", "%3A"), end) and text[start:end].count("@") == 1
    before = text[max(start - 120, 0) : start]
    return bool(_REMOTE_PATH.match(text, end) or (" " in before and _REMOTE_COMMAND.search(before)))
