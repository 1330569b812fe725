"""Something that keeps events from being judged, and what a person can do about it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StoredProblem:
    key: str
    """Names the problem and what has it, such as `unread-times/web`. Reports with the same key are one problem."""
    text: str
    fix: str
    source: str | None = None
