"""One entity's count or measurement over time."""

from typing import NamedTuple

from .entity import Entity


class Series(NamedTuple):
    """("events", "", ""), ("label", "status", "500"), ("template", "", LINE) or ("number", "used_pct", "disk=/var")."""

    entity: Entity
    source: str
    kind: str
    name: str
    value: str
