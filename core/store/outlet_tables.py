"""What has gone out to people: messages to each destination, and the overview in the Prefect UI."""

from sqlalchemy import JSON, Double
from sqlmodel import Field, SQLModel  # pyright: ignore[reportUnknownVariableType]

from .run_tables import AnyText, column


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


class Overview(SQLModel, table=True):
    """The one row says what the overview artifact shows, so that it is sent only when it changes."""

    digest: str = Field(primary_key=True)
