"""Log lines that programs write: logfmt, and the access logs of Apache and nginx."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from ...text.masking import without_colours
from ..connector import TEXT, TIME, Entry, Record
from ..files.lines import Line, refused, too_long
from ..limits import LINE_BYTES

_PAIR = re.compile(r'(?<!\S)([^\s="]++)=(?:"((?:[^"\\]|\\.)*+)"|(\S*+))')
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"n": "\n", "t": "\t", '"': '"', "\\": "\\"}

_QUOTED = r'"((?:[^"\\]|\\.)*+)"'
_ACCESS = re.compile(
    rf"\s*+(?:(\S++) )??([^\s,]++(?:, [^\s,]++)*+) \S++ ([^\[]{{1,200}}?) \[([^\]]{{1,60}})\] {_QUOTED} "
    rf"(\d{{3}}) (\d++|-)(?: {_QUOTED} {_QUOTED})?(.*)"
)
_REQUEST = re.compile(r"([A-Z]{3,20}) (\S++)(?: (\S++))?")
_ID_SEGMENT = re.compile(r"(?<=/)(?:\d+|(?=[a-fA-F-]*\d)[0-9a-fA-F-]{16,})(?=/|$)")


def each_line(lines: Iterator[Line], parse: Callable[[str], Record]) -> Iterator[Entry]:
    """A byte that is not UTF-8 becomes U+FFFD, since logs quote whatever they are sent."""
    for number, line in lines:
        if len(line) > LINE_BYTES:
            yield too_long(number, line)
            continue
        try:
            yield number, parse(tidied(line.decode(errors="replace")))
        except ValueError as error:
            yield refused(number, str(error), line)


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
    host, client, user, time, request, status, size, referer, agent, rest = match.groups()
    method, target, protocol = parts.groups() if (parts := _REQUEST.fullmatch(request)) else (None, "", None)
    path, _, query = target.partition("?")
    return {
        **pairs(rest),
        "host": host,
        "client": client,
        "user": user,
        "time": time,
        "method": method,
        "path": path,
        "route": _route(path[:500]),
        "query": query,
        "protocol": protocol,
        "status": status,
        "bytes": size,
        "referer": referer,
        "user_agent": agent,
        "extra": rest.strip(),
        TIME: time,
        TEXT: f'"{request}" {status} {size} from {client}{rest}',
    }


@lru_cache(maxsize=4096)
def _route(path: str) -> str:
    return _ID_SEGMENT.sub(":id", path)
