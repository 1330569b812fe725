"""The config of connectors that read any `format`."""

from typing import ClassVar, Self

from pydantic import field_validator, model_validator

from ...catalog.sources import Label
from .connector import Connector

FORMAT_LABELS: dict[str | None, tuple[Label, ...]] = {
    "access": (Label(name="status"), Label(name="method"), Label(name="path")),
    "docker": (Label(name="level"), Label(name="stream")),
    "journald": (Label(name="unit", primary=True), Label(name="host"), Label(name="level")),
    "logfmt": (Label(name="level"),),
    "text": (Label(name="level"),),
}


class Formatted(Connector):
    any_format: ClassVar[bool] = True

    pattern: str | None = None
    """With `format: text`: a regular expression for an event's first line. Its named groups are the fields."""
    time_format: str | None = None
    """A `strptime` layout such as `%d/%m/%Y %H:%M`, for times that cannot be read without one."""

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        import regex

        try:
            regex.compile(pattern)
        except regex.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _pattern_is_for_text(self) -> Self:
        if self.pattern is not None and self.format != "text":
            raise ValueError("`pattern` needs `format: text`")
        return self

    def all_labels(self) -> list[Label]:
        labels = super().all_labels()
        taken = {label.name for label in labels}
        extra = [label for label in FORMAT_LABELS.get(self.format, ()) if label.name not in taken]
        if any(label.type == "string" for label in self.labels):
            extra = [label.model_copy(update={"primary": False}) for label in extra]
        return [*labels, *extra]
