"""Log lines that programs write: logfmt, and the access logs of Apache and nginx."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from ...text.masking import without_colours
from ..connector import TEXT, TIME, Entry, Record
from ..files.lines import Line, count_controls, refused, too_long
from ..limits import LINE_BYTES

_PAIR = re.compile(r'(?<!\S)([^\s="]++)=(?:"((?:[^"\\]|\\.)*+)"|(\S*+))')
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"n": "\n", "t": "\t", '"': '"', "\\": "\\"}

_QUOTED = r'(?:[^"\\]|\\.)*+'
_ACCESS = re.compile(
    r"\s*+(?:(?P<host>\S++) )??(?P<client>[^\s,]++(?:, [^\s,]++)*+) \S++ (?P<user>[^\[]{1,200}?) "
    rf'\[(?P<time>[^\]]{{1,60}})\] "(?P<request>{_QUOTED})" (?P<status>\d{{3}}) (?P<bytes>\d++|-)'
    rf'(?: "(?P<referer>{_QUOTED})" "(?P<user_agent>{_QUOTED})")?(?P<extra>.*)'
)
_REQUEST = re.compile(r"([A-Z]{3,20}) (\S++)(?: (\S++))?")
_ID_SEGMENT = re.compile(r"(?<=/)(?:\d+|(?=[a-fA-F-]*\d)[0-9a-fA-F-]{16,})(?=/|$)")


def each_line(lines: Iterator[Line], parse: Callable[[str], Record]) -> Iterator[Entry]:
    """Parses each line. A byte that is not UTF-8 becomes U+FFFD, since logs quote whatever they are sent."""
    for number, line in lines:
        if len(line) > LINE_BYTES:
            yield too_long(number, line)
            continue
        text = line.decode(errors="replace")
        try:
            yield number, parse(tidied(_unless_binary(text, line) if "\ufffd" in text or "\0" in text else text))
        except ValueError as error:
            yield refused(number, str(error), line)


def _unless_binary(text: str, line: bytes) -> str:
    """Refuses a stretch of binary data in a log, and drops the NUL bytes that a crash leaves before a line."""
    text, controls = text.lstrip("\0"), count_controls(line.lstrip(b"\0"))
    if not text or (controls and (controls + text.count("\ufffd")) * 3 > len(text)):
        raise ValueError("binary data, not text")
    return text


def tidied(line: str) -> str:
    line = without_colours(line) if "\x1b" in line else line
    return line.replace("\xa0", " ").rstrip()


def pairs(line: str) -> Record:
    return {key: bare or _unescaped(quoted) for key, quoted, bare in _PAIR.findall(line)}


def _unescaped(quoted: str) -> str:
    return _ESCAPE.sub(lambda match: _ESCAPED.get(match[1], match[0]), quoted) if "\\" in quoted else quoted


def logfmt(line: str) -> Record:
    if not (record := pairs(line)):
        raise ValueError("not logfmt: it has no key=value")
    if "level" not in record:
        record["level"] = record.get("lvl") or record.get("severity")
    record[TEXT] = line.strip()
    return record


def access(line: str) -> Record:
    if not (match := _ACCESS.match(line)):
        raise ValueError("not an access log line in the common or combined format")
    record: Record = match.groupdict()
    request, rest = record.pop("request"), record["extra"]
    method, target, protocol = parts.groups() if (parts := _REQUEST.fullmatch(request)) else (None, "", None)
    path, _, query = target.partition("?")
    record.update(method=method, path=path, route=_route(path[:500]), query=query, protocol=protocol)
    record["extra"], record[TIME] = rest.strip(), record["time"]
    record[TEXT] = f'"{request}" {record["status"]} {record["bytes"]} from {record["client"]}{rest}'
    return pairs(rest) | record if rest else record


@lru_cache(maxsize=4096)
def _route(path: str) -> str:
    return _ID_SEGMENT.sub(":id", path)
