"""Writes to the terminal. All output passes through here, so control characters in events never reach it."""

import shutil
import sys
import textwrap
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager

import orjson

from ..core.text.escaping import json_line, one_line, plain


def emit(row: object) -> None:
    """Prints one JSON object on one line."""
    sys.stdout.write(json_line(orjson.dumps(row, option=orjson.OPT_SERIALIZE_NUMPY).decode()) + "\n")


def say(text: str = "") -> None:
    print(plain(text), flush=True)


def warn(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def width() -> int:
    return min(shutil.get_terminal_size((80, 24)).columns, 120)


def paragraph(text: str, lead: str = "") -> None:
    """Prints `lead` and then `text`, wrapped to the terminal, with later lines indented to the width of `lead`."""
    hanging = " " * len(lead)
    for index, line in enumerate(plain(text).splitlines() or [""]):
        first = hanging if index else lead
        say(textwrap.fill(line, width(), initial_indent=first, subsequent_indent=hanging, break_on_hyphens=False))


def table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints aligned columns. On a terminal the last column is cut to fit, and in a pipe it stays whole."""
    cells = [list(headers), *([one_line(str(cell), 2000) for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(headers) - 1)]
    room = max(width() - sum(widths) - 2 * len(widths), 20) if sys.stdout.isatty() else 2000
    for *columns, last in cells:
        say("  ".join([*map(str.ljust, columns, widths), one_line(last, room)]).rstrip())


@contextmanager
def progress(description: str, total: float | None) -> Generator[Callable[[float], None]]:
    """Shows a bar on standard error, if that is a terminal. Call the result with the amount done so far."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(plain(description)), total=total)
        yield lambda done: bar.update(task, completed=done)
