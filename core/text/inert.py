"""Keeps text from users, events and models as text, wherever it is shown."""

import re

# Controls other than newline and tab, and the marks that reorder or hide what follows them.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = re.compile(r"\x1b\[[0-9;]{0,40}m")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>&|~#!$@]|(?<=\w):(?=//)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= )", re.IGNORECASE)


def plain(text: str) -> str:
    """Safe for a terminal: colours are dropped, and other control characters become visible."""
    return _CONTROLS.sub("\ufffd", _COLOURS.sub("", text).replace("\r\n", "\n"))


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(plain(text[: width * 20]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def markdown(text: str) -> str:
    """One run of Markdown that renders as exactly this text, with no link, image, tag or table cell of its own."""
    return _MARKDOWN.sub(lambda match: f"&#{ord(match[0])};", " ".join(plain(text).split()))


def slack(text: str) -> str:
    """Slack reads mentions and links between angle brackets, and some bare `@` words."""
    escaped = plain(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return escaped.replace("@", "@\u200b")
