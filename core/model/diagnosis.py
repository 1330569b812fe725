"""The facts of a diagnosis, which findings, incidents, messages and `why` all carry."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from .entity import Entity
from .signal import Signal


class Severity(StrEnum):
    CRITICAL = auto()
    WARNING = auto()
    INFO = auto()


class CauseKind(StrEnum):
    CODE = auto()
    DEPENDENCY = auto()
    CHANGE = auto()
    RESOURCE = auto()
    UNKNOWN = auto()


class Retry(StrEnum):
    """Whether running the same work again would help."""

    YES = auto()
    NO = auto()
    UNKNOWN = auto()


@dataclass(frozen=True, slots=True)
class CauseFacts:
    """A field that the evidence does not show is None."""

    kind: CauseKind = CauseKind.UNKNOWN
    quote: str | None = None
    """The one line that says why, in at most 300 characters."""
    where: str | None = None
    """Such as `pipes.py:24 in parse_amount`."""
    changed: str | None = None
    """What differs from the last time that it worked, such as `version 1.4.2 to 2.0.0`."""
    retry: Retry = Retry.UNKNOWN


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """What a finding knows beyond its words."""

    severity: Severity = Severity.WARNING
    affected: tuple[str, ...] = ()
    """Each `label=key` that suffers from the trouble."""
    cause: CauseFacts | None = None
    """None when no cause was sought, as in a triage finding."""
    links: tuple[str, ...] = ()
    traceback: str | None = None


def diagnosis_of(entity: Entity, signals: Sequence[Signal], cause: CauseFacts | None = None) -> Diagnosis:
    """Trouble is critical if a signal is grave, and only worth knowing if it has signals and none is alarming."""
    severity = Severity.WARNING if not signals or any(signal.alarming for signal in signals) else Severity.INFO
    return Diagnosis(Severity.CRITICAL if any(signal.grave for signal in signals) else severity, (str(entity),), cause)
