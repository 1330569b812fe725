"""The config of connectors that read any `format`."""

from typing import Self

from pydantic import model_validator

from ...catalog.fields import Regex
from ...catalog.sources import Label
from .connector import FILE, Connector

FILE_LABEL, _LEVEL = Label(name="file", field=FILE), Label(name="level")
FORMAT_LABELS: dict[str | None, tuple[Label, ...]] = {
    "access": (FILE_LABEL, Label(name="status"), Label(name="method"), Label(name="path")),
    "docker": (FILE_LABEL, _LEVEL, Label(name="stream")),
    "journald": (Label(name="unit"), Label(name="host"), _LEVEL),
    "logfmt": (FILE_LABEL, _LEVEL),
    "text": (FILE_LABEL, _LEVEL, Label(name="container")),
}
"""These labels come with each format. The first names the entity, unless the catalog declares a label of its own."""


class Formatted(Connector):
    any_format = True

    pattern: Regex | None = None
    """With `format: text`: a regular expression for an event's first line. Its named groups are the fields."""

    @model_validator(mode="after")
    def _pattern_is_for_text(self) -> Self:
        if self.pattern is not None and self.format != "text":
            raise ValueError("`pattern` needs `format: text`")
        return self

    def all_labels(self) -> list[Label]:
        labels = super().all_labels()
        taken = {label.name for label in labels}
        return [*labels, *(label for label in FORMAT_LABELS.get(self.format, ()) if label.name not in taken)]
