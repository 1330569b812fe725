"""The thing that is watched."""

from typing import NamedTuple


class Entity(NamedTuple):
    """A label with one of its values, such as `service=checkout`."""

    label: str
    key: str

    def __str__(self) -> str:
        return f"{self.label}={self.key}"
