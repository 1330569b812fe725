"""One window of one trigger, as the detectors are given it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...catalog.agents import Params
from ...catalog.triggers import Schedule, Threshold
from ..model.entity import Entity
from ..store.events.store import EventStore
from ..store.query.selection import Selection
from .layout import Roles


@dataclass(frozen=True)
class Visibility:
    """What limits the view of a trigger's sources at this tick."""

    unreachable: Mapping[str, str] = field(default_factory=dict[str, str])
    """The error of each source that could not be pulled."""
    lags: Mapping[Entity, float] = field(default_factory=dict[Entity, float])
    """How many seconds late each entity's events have been arriving."""
    resumed_at: float = 0
    """The trigger was paused until then, so nothing earlier is judged."""


@dataclass(frozen=True)
class Window:
    start: float
    end: float
    events: EventStore
    selection: Selection
    """The trigger's events, without those of paused sources."""
    condition: Schedule | Threshold
    params: Params
    roles: Roles
    visibility: Visibility
