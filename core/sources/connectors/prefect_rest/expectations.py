"""What a team expects of its flow runs. A `prefect` source's config sets it, and `why` alone takes the defaults."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import time
from zoneinfo import ZoneInfo

from .....catalog.durations import HOUR, MINUTE

_DEADLINE = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(?: +(\S+))?")


@dataclass(frozen=True)
class Expectations:
    tags: tuple[str, ...] = ()
    """Only runs and deployments with all of these tags are watched."""
    late_after: float = 5 * MINUTE
    stuck_after: float = HOUR
    deadlines: Mapping[str, time] = field(default_factory=dict[str, time])
    """The time of day by which each `flow/deployment` must be done."""


DEFAULT_EXPECTATIONS = Expectations()


def parse_deadline(text: str) -> time:
    """Reads `06:00` or `06:00 Europe/Berlin`. Raises ValueError."""
    if not (found := _DEADLINE.fullmatch(text.strip())):
        raise ValueError(f'{text!r} is not a time of day such as "06:00" or "06:00 Europe/Berlin"')
    try:
        return time(int(found[1]), int(found[2]), tzinfo=ZoneInfo(found[3]) if found[3] else None)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{found[3]!r} is not a time zone such as Europe/Berlin") from None
