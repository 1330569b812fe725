"""The errors that are meant for a user. Each is printed without a traceback, and sets the exit code."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches


class TriageError(Exception):
    exit_code = 1


class UsageError(TriageError):
    """The command, or a name in it, is wrong."""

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
    """A file or post cannot be read at all."""


class LimitError(InputError):
    """Input is past a documented limit."""


class SourceError(TriageError):
    """A pulled source cannot be read."""


class StoreError(TriageError):
    """The database cannot be opened or written."""


def nearest(name: str, known: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(name.lower(), sorted(known), n=1)), None)


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Says that `name` does not exist, with the nearest valid spelling or else the choices."""
    choices = sorted(set(known))
    if meant := nearest(name, choices):
        return f"unknown {kind} {name!r}; did you mean {meant!r}?"
    listed = ", ".join(choices[:20]) + (", ..." if len(choices) > 20 else "")
    return f"unknown {kind} {name!r}; " + (f"choose from {listed}" if choices else "there are none")
