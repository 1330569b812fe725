"""What the reader of each language gives back."""

from dataclasses import dataclass, field
from enum import Enum, auto


class Owner(Enum):
    """Whose code a frame runs."""

    TEAM = auto()
    LIBRARY = auto()
    PLUMBING = auto()
    """The language's runtime and Prefect, whose frames say nothing about a failure."""


@dataclass(slots=True)
class Frame:
    path: str
    line: str
    function: str
    owner: Owner
    rows: list[int]
    """The numbers of the lines of text that show it."""

    def __str__(self) -> str:
        name = self.path.replace("\\", "/").rpartition("/")[2]
        return f"{name}:{self.line}" + (f" in {self.function}" if self.function else "")


@dataclass(slots=True)
class Raised:
    """One exception of a chain or group."""

    type: str = ""
    message: list[str] = field(default_factory=list[str])
    """Its lines, with any notes."""
    frames: list[Frame] = field(default_factory=list[Frame])
    """The deepest comes last."""


@dataclass(frozen=True, slots=True)
class Stack:
    chain: list[Raised]
    """The innermost exception, and then each one that wraps it."""
    rows: range
    """The lines of text that it covers."""
    others: list[Raised] = field(default_factory=list[Raised])
    """The other members of a group."""
