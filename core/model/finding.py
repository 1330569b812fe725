"""What an agent concludes about one entity."""

from dataclasses import dataclass, field

from .entity import Entity


@dataclass(frozen=True, slots=True)
class Finding:
    label: str
    key: str
    summary: str
    verdict: str | None = None
    headline: str = ""
    next_step: str = ""
    evidence: list[str] = field(default_factory=list[str])
    """Event ids."""

    @property
    def entity(self) -> Entity:
        return Entity(self.label, self.key)
