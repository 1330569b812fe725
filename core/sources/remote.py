"""The config of connectors that read an HTTP API."""

from contextlib import AbstractContextManager, closing
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from ...catalog.fields import Duration, Text
from ...catalog.references import Confidential, Reference, Secret
from .connector import Pull, PulledConnector

if TYPE_CHECKING:
    from .http_api import HttpApi


class Remote(PulledConnector):
    url: Reference | None = None
    """The server's address. Without it the source only takes posts and files."""
    bearer_token: Secret = None
    """Sent as `Authorization: Bearer`."""
    token_file: Text | None = None
    """A file that holds the bearer token, read anew each time."""
    username: Reference | None = None
    """For basic authentication."""
    password: Secret = None
    """For basic authentication."""
    headers: Annotated[dict[str, Reference], Confidential] = Field(default={})
    """Further request headers."""
    ca_file: Text | None = None
    """The certificates to trust, in place of the usual ones."""
    proxy: Reference | None = None
    """An HTTP proxy. `HTTPS_PROXY` is not read unless it is written here."""
    timeout: Duration = 30
    """The most that one request may take."""

    @model_validator(mode="after")
    def _can_connect(self) -> Self:
        if isinstance(self.url, str) and not self.url.lower().startswith(("http://", "https://", "${")):
            raise ValueError("`url` must start with http:// or https://")
        if sum(way is not None for way in (self.bearer_token, self.token_file, self.username)) > 1:
            raise ValueError("give only one of `bearer_token`, `token_file` and `username`")
        if self.password is not None and self.username is None:
            raise ValueError("`password` needs a `username`")
        return self

    def is_pulled(self) -> bool:
        return self.url is not None

    def connect(self, pull: Pull, headers: dict[str, str] | None = None) -> AbstractContextManager["HttpApi"]:
        from .http_api import HttpApi  # httpx is slow to import, and loading a catalog does not need it

        return closing(HttpApi(self, pull, headers or {}))
