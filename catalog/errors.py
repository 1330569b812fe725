"""Every error that is meant for a user.

TriageError              printed without a traceback; exit code 1
├── UsageError           the command or a name in it is wrong; exit code 2
│   └── CatalogError     every mistake in a catalog, with lines
├── InputError           a delivery that cannot be read at all
│   └── LimitError       input past a stated limit
├── SourceError          a pulled source cannot be reached
└── StoreError           the database cannot be opened or written
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches


class TriageError(Exception):
    exit_code = 1


class UsageError(TriageError):
    exit_code = 2


@dataclass(frozen=True, order=True)
class Mistake:
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class CatalogError(UsageError):
    def __init__(self, mistakes: Sequence[Mistake]) -> None:
        self.mistakes = sorted(set(mistakes))
        super().__init__("\n".join(map(str, self.mistakes)))


class InputError(TriageError):
    pass


class LimitError(InputError):
    pass


class SourceError(TriageError):
    pass


class StoreError(TriageError):
    pass


def nearest(name: str, known: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(name.lower(), sorted(known), n=1)), None)


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Says that `name` does not exist, with the nearest valid spelling or else the choices."""
    choices = sorted(set(known))
    if meant := nearest(name, choices):
        return f"unknown {kind} {name!r}; did you mean {meant!r}?"
    listed = ", ".join(choices[:20]) + (", ..." if len(choices) > 20 else "")
    return f"unknown {kind} {name!r}; " + (f"choose from {listed}" if choices else "there are none")
