"""One entity's count or measurement over time."""

import re
from typing import NamedTuple

from .entity import Entity

_LABEL = re.compile(r"([^,=]+)=(.*?)(?:,(?=[^,=]+=)|$)", re.DOTALL)


class Series(NamedTuple):
    """Its last three fields say what is counted or measured.

    They are ("events", "", "") for all events, ("label", "status", "500") for those with one value of a label,
    ("template", "", LINE) for those with one log template, and ("number", "used_pct", "disk=/var") for a measurement.
    """

    entity: Entity
    source: str
    kind: str
    name: str
    value: str

    @property
    def labels(self) -> dict[str, str]:
        """The labels that tell this measurement from the entity's others of the same name."""
        return dict(_LABEL.findall(self.value))
