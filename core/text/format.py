"""Times and numbers as people read them."""

from datetime import UTC, datetime


def iso(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat()


def clock(at: float) -> str:
    """`Mar 03 10:20 UTC`."""
    return datetime.fromtimestamp(at, UTC).strftime("%b %d %H:%M UTC")


def span(seconds: float) -> str:
    """The two largest units: `45s`, `10m`, `2h 10m`, `3d 4h`."""
    if seconds < 59.5:
        return f"{seconds:.0f}s"
    hours, minutes = divmod(round(seconds / 60), 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h")] if days else [(hours, "h"), (minutes, "m")]
    return " ".join(f"{amount}{unit}" for amount, unit in parts if amount)


def number(value: float) -> str:
    """Three significant digits, or the whole number with separators."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
