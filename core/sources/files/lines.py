"""Splits bytes into numbered lines, in bounded memory."""

import gzip
import io
import zlib
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, cast

from ....catalog.errors import InputError
from ...model.event import Rejection
from ..limits import BODY_BYTES, LINE_BYTES, MB, QUOTED_CHARS

Line = tuple[int, bytes]
GZIP_MAGIC = b"\x1f\x8b"
GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)


@dataclass
class Tally:
    """Counts the bytes of the lines that have been read so far."""

    size: int = 0

    def over(self, lines: Iterator[Line]) -> Iterator[Line]:
        for line in lines:
            self.size += len(line[1])
            yield line


def refused(number: int, reason: str, line: bytes) -> Rejection:
    return Rejection(number, reason, line[:QUOTED_CHARS].decode(errors="replace"))


def too_long(number: int, line: bytes) -> Rejection:
    return refused(number, f"longer than the limit of {LINE_BYTES // MB} MB", line)


def numbered(lines: list[bytes], first: int) -> list[Line]:
    """Numbers lines, and drops blank ones and byte order marks, which `cat` can leave in the middle of a file."""
    kept = enumerate((line.removeprefix(BOM_UTF8) for line in lines), first)
    return [(number, line) for number, line in kept if line and not line.isspace()]


def read_lines(stream: io.BufferedIOBase) -> Iterator[Line]:
    """Yields a stream's lines. An endless line is cut short, but stays long enough for its format to reject it."""
    number, unfinished = 1, list[bytes]()
    while block := stream.read(MB):
        if number == 1 and not unfinished and block.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise InputError("the input is UTF-16 text; save it as UTF-8")
        # A final CR may be half of a CRLF.
        if end := max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1:
            lines, unfinished = b"".join([*unfinished, block[:end]]).splitlines(), [block[end:]]
            yield from numbered(lines, number)
            number += len(lines)
        elif sum(map(len, unfinished)) <= BODY_BYTES:
            unfinished.append(block)
    lines, unfinished = b"".join(unfinished).splitlines(), []
    yield from numbered(lines, number)


def text_lines(stream: io.BufferedIOBase) -> Iterator[str]:
    """Yields every line of free text, as `grep -n` counts them. Only a line longer than the limit is split."""
    text = io.TextIOWrapper(cast(BinaryIO, stream), "utf-8-sig", errors="replace", newline="\n")
    if "\0" in (first := text.readline(LINE_BYTES)):
        raise InputError("the input is UTF-16 text or no text at all; save it as UTF-8")
    return chain([first], iter(partial(text.readline, LINE_BYTES), ""))


def unzipped(raw: io.BufferedReader) -> io.BufferedReader | gzip.GzipFile:
    return gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw


@contextmanager
def open_input(path: Path) -> Generator[tuple[io.BufferedIOBase, Callable[[], int]]]:
    """Opens a file, or standard input for `-`. Gives the unzipped stream and a function that counts the bytes read."""
    try:
        with open(0 if str(path) == "-" else path, "rb", closefd=str(path) != "-") as raw:
            yield unzipped(raw), raw.tell if raw.seekable() else lambda: 0
    except GZIP_ERRORS as error:
        raise InputError(f"{path} is a damaged gzip file: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
