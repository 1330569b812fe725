"""Durations as people type them: 90s, 10m, 1h30m, 2 days."""

import re

MINUTE, HOUR, DAY = 60, 3600, 86400
LONGEST = 3650 * DAY

_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
}
_PART = re.compile(r"(\d{1,12}(?:\.\d{1,6})?) ?([a-z]+) ?")


def parse_duration(text: object) -> int:
    """Gives whole seconds. A bare number other than 0 is refused, since its unit would be a guess."""
    spelled = str(text).strip().lower()
    if spelled == "0":
        return 0
    parts = _PART.findall(spelled[:80])
    if not parts or _PART.sub("", spelled[:81]) or any(unit not in _UNITS for _, unit in parts):
        raise ValueError(f"{str(text)[:80]!r} is not a duration; write a number and a unit, such as 30s, 10m, 2h or 7d")
    seconds = round(sum(float(number) * _UNITS[unit] for number, unit in parts))
    if seconds > LONGEST:
        raise ValueError(f"{text!r} is longer than the limit of ten years")
    return seconds


def format_duration(seconds: int) -> str:
    """Gives the shortest exact spelling that `parse_duration` reads back, such as `2h` for 7200."""
    for unit, size in (("d", DAY), ("h", HOUR), ("m", MINUTE)):
        if seconds and seconds % size == 0:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"
