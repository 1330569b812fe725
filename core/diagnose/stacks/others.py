"""Reads the stack traces of the JVM, Node and Go. All three print the error first and the deepest frame next."""

import re
from collections.abc import Iterator, Sequence

from .stack import Frame, Owner, Raised, Stack

_THROWN = re.compile(r"(?<![\w.$])((?:[\w$]+\.)*[\w$]*(?:Error|Exception|Throwable))(?: \[\w+\])?(?:: (.*)|:?$)")
_CAUSE = re.compile(r"\s*(?:Caused by|\[cause\]): ([\w.$]+)(?: \[\w+\])?(?:: (.*))?")
_JVM_FRAME = re.compile(r"\s*at (?:\S*/)?(?P<function>[\w.$<>]+)\((?P<path>[^:()]*)(?::(?P<line>\d+))?\)")
_NODE_FRAME = re.compile(r"\s+at (?:async )?(?:(?P<function>[^(]+) \()?(?P<path>[^\s()]+):(?P<line>\d+):\d+")
_PANIC = re.compile(r"(panic|fatal error): (.*)")
_GO_PLACE = re.compile(r"\s+(?P<path>\S+\.(?:go|s)):(?P<line>\d+)")
_RUNTIME = re.compile(r"(?:java|javax|jdk|sun|scala|kotlin|runtime|testing)\.|node:|internal/|panic$")
_LIBRARY = re.compile(
    r"^(?:org\.(?:apache|springframework|hibernate|junit|gradle|eclipse|postgresql)|com\.(?:google|fasterxml|zaxxer"
    r"|mysql|amazonaws)|io\.(?:netty|grpc)|software\.amazon|py4j)\.|/node_modules/|/pkg/mod/|/vendor/|/go/src/[a-z]+/"
)
_MOST_MESSAGE_LINES = 10


def read_others(lines: Sequence[str]) -> Iterator[Stack]:
    for read in (_read_jvm_or_node, _read_go):
        first = 0
        while stack := read(lines, first):
            yield stack
            first = stack.rows.stop


def _read_jvm_or_node(lines: Sequence[str], first: int) -> Stack | None:
    """Each `Caused by` is further in than the one before."""
    chain: list[Raised] = []
    start = end = 0
    for row, line in enumerate(lines[first:], first):
        has_frames = bool(chain and chain[0].frames)
        if chain and (frame := _JVM_FRAME.match(line) or _NODE_FRAME.match(line)):
            chain[-1].frames.insert(0, _frame(frame, frame["function"] or "", [row]))
            end = row
        elif has_frames and (cause := _CAUSE.match(line)):
            chain.append(Raised(cause[1], [cause[2] or ""]))
            end = row
        elif has_frames:
            if chain[-1].frames and line.strip() and not line[0].isspace():
                break
        elif thrown := _THROWN.search(line):
            chain, start = [Raised(thrown[1], [thrown[2] or ""])], row
        elif chain and len(chain[0].message) < _MOST_MESSAGE_LINES:
            chain[0].message.append(line)
        else:
            chain = []
    return Stack(chain[::-1], range(start, end + 1)) if chain and chain[0].frames else None


def _read_go(lines: Sequence[str], first: int) -> Stack | None:
    """Reads the first goroutine of a panic. A frame is two lines: the function, and then its place."""
    raised, start, end = None, 0, 0
    for row, line in enumerate(lines[first:], first):
        if not raised:
            if panic := _PANIC.search(line):
                raised, start = Raised(panic[1], [panic[2].removesuffix(" [recovered]")]), row
        elif line.startswith("goroutine ") and raised.frames:
            break
        elif place := _GO_PLACE.match(line):
            function = lines[row - 1].rpartition("(")[0].rpartition("/")[2]
            raised.frames.insert(0, _frame(place, function, [row - 1, row]))
            end = row
    return Stack([raised], range(start, end + 1)) if raised and raised.frames else None


def _frame(place: re.Match[str], function: str, rows: list[int]) -> Frame:
    path, owner = place["path"], Owner.TEAM
    if _RUNTIME.match(function) or (_RUNTIME.match(path) and not path.endswith(".go")) or not place["line"]:
        owner = Owner.PLUMBING
    elif _LIBRARY.search(function) or _LIBRARY.search(path):
        owner = Owner.LIBRARY
    return Frame(path, place["line"] or "", function.rpartition(".")[2], owner, rows)
