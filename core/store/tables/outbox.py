"""What has gone out to people: messages to each destination, and artifacts."""

from sqlalchemy import JSON, Double
from sqlmodel import Field, SQLModel  # pyright: ignore[reportUnknownVariableType]

from .runs import AnyText, column


class Outbox(SQLModel, table=True):
    """One destination's state."""

    destination: str = Field(primary_key=True)
    delivered: list[int] = column(JSON, default_factory=list)
    """The notices that it has and another destination still lacks."""
    sent_at: list[float] = column(JSON, default_factory=list)
    """The times of its latest messages."""
    held_until: float = column(Double, default=0.0)
    """A process is sending to it, or its last send failed."""
    failures: int = 0
    error: str | None = column(AnyText, default=None)


class Drawn(SQLModel, table=True):
    """An artifact in the Prefect UI."""

    key: str = Field(primary_key=True)
    artifact_id: str
    digest: str
    """Of what it shows, so that it is sent only when that changes."""
