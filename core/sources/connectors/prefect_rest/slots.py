"""The times at which a schedule calls for a run. Prefect's own code works them out, so daylight saving agrees."""

from datetime import UTC, datetime

from .....catalog.durations import DAY, HOUR, MINUTE
from .records import Schedule

_LOOK_BACKS = (10 * MINUTE, 3 * HOUR, 2 * DAY, 32 * DAY)
_MOST_SLOTS = 1000
"""Prefect gives no more than this many at once."""


def slots(schedule: Schedule, start: float, end: float, most: int = _MOST_SLOTS) -> list[float]:
    """The first slots from `start` to `end`, both included. A schedule that Prefect cannot read has none."""
    # Importing Prefect takes a second, which a diagnosis that needs no schedule is spared.
    from prefect.server.schemas.schedules import CronSchedule, IntervalSchedule, RRuleSchedule
    from prefect.utilities.asyncutils import run_coro_as_sync

    fields = schedule.schedule
    kind = CronSchedule if "cron" in fields else RRuleSchedule if "rrule" in fields else IntervalSchedule
    first, last = datetime.fromtimestamp(start, UTC), datetime.fromtimestamp(end, UTC)
    try:
        dates = run_coro_as_sync(kind.model_validate(fields).get_dates(most, first, last)) if start <= end else []
    except ValueError:
        return []
    return [at for date in dates if start <= (at := date.timestamp()) <= end]


def last_slot(schedule: Schedule, end: float) -> float | None:
    """The last slot up to `end`, if there was one in the month before."""
    for look_back in _LOOK_BACKS:
        if found := slots(schedule, end - look_back, end):
            return found[-1]
    return None
