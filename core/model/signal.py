"""What the detectors report."""

from dataclasses import dataclass

from .entity import Entity


@dataclass(frozen=True, slots=True)
class Chart:
    """The recent course of a signal's number against its usual range. At most about 60 points."""

    title: str
    times: list[float]
    values: list[float | None]
    usual_low: float | None = None
    usual_high: float | None = None


@dataclass(frozen=True, slots=True)
class Signal:
    """A fact about one entity in one window. Entity, kind and subject together identify it from window to window."""

    entity: Entity
    kind: str
    subject: str
    """What it is about within the entity: a label's value, a measurement's series or a log template."""
    source: str
    text: str
    """One line with the numbers, which does not repeat the entity."""
    severity: float
    """Positive and comparable across kinds. Twice the severity is clearly worse."""
    since: float
    alarming: bool = True
    """False for a fact that is worth a look but is no incident by itself, such as more healthy traffic."""
    chart: Chart | None = None
    rate: float = 0.0
    """Events a minute, where it is about a count and that is known. Severity levels off, and this goes on growing."""
