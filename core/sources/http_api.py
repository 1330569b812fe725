"""GET requests to a source's server, bounded in time and size, with every failure as a SourceError."""

import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from ...catalog.errors import SourceError
from .connector import Pull
from .formats.json_lines import parse_json
from .limits import BODY_BYTES, MB
from .remote import Remote

_PASSING = (429, 502, 503, 504)
_ATTEMPTS = 3
_LONGEST_WAIT_S = 5
Params = Mapping[str, str | int | float]


class ReplyTooLargeError(SourceError):
    pass


class UnreachableError(SourceError):
    pass


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    next_link: str | None


class HttpApi:
    """Redirects are not followed, so credentials go to the catalog's address and nowhere else."""

    def __init__(self, config: Remote, pull: Pull, headers: dict[str, str]) -> None:
        self.url = httpx.URL(pull.resolve(config.url or "").strip())
        self._name = f"{self.url.scheme}://{self.url.netloc.decode()}"
        self._timeout = config.timeout
        headers = headers | {name: pull.resolve(value).strip() for name, value in config.headers.items()}
        try:
            token = (pull.folder / Path(config.token_file).expanduser()).read_text() if config.token_file else ""
            authorities = config.ca_file and pull.folder / Path(config.ca_file).expanduser()
            verify = ssl.create_default_context(cafile=authorities) if authorities else httpx.create_ssl_context()
        except OSError as error:
            raise SourceError(f"cannot read {error.filename or config.ca_file}: {error.strerror}") from None
        if token := (token or pull.resolve(config.bearer_token or "")).strip():
            headers["Authorization"] = f"Bearer {token}"
        if unfit := [name for name, value in headers.items() if not (value.isascii() and value.isprintable())]:
            raise SourceError(f"the value for the {unfit[0]} header has a line break or a character outside ASCII")
        self._client = httpx.Client(
            headers=headers,
            auth=(pull.resolve(config.username), pull.resolve(config.password or "")) if config.username else None,
            verify=verify,
            proxy=pull.resolve(config.proxy) if config.proxy else None,
            timeout=httpx.Timeout(config.timeout, connect=min(config.timeout, 10)),
            trust_env=False,
        )

    def close(self) -> None:
        self._client.close()

    def get(self, path: str, params: Params | None = None) -> Any:
        """JSON from a path below the catalog's address."""
        url = self.url.copy_with(path=self.url.path.rstrip("/").removesuffix(path) + path)
        try:
            return parse_json(self.fetch(url.copy_merge_params(params or {})).body)
        except ValueError as error:
            raise SourceError(f"the reply of {self._name} to {path} is {error}; check `url`") from None

    def fetch(self, url: httpx.URL) -> Reply:
        if (url.scheme, url.netloc) != (self.url.scheme, self.url.netloc):
            raise SourceError(f"{self._name} points to another server, {url.host}, which is not followed")
        attempt = 1
        while True:
            response, body = self._request(url)
            if response.is_success:
                return Reply(response.status_code, body, response.links.get("next", {}).get("url"))
            asked = response.headers.get("retry-after", "")
            wait = int(asked) if asked.isdecimal() else 0.3 * attempt
            if response.status_code not in _PASSING or attempt == _ATTEMPTS or wait > _LONGEST_WAIT_S:
                raise SourceError(f"{self._name} answers {response.status_code}{_meaning(response, body)}")
            time.sleep(wait)
            attempt += 1

    def _request(self, url: httpx.URL) -> tuple[httpx.Response, bytes]:
        deadline, body = time.monotonic() + self._timeout, bytearray()
        try:
            with self._client.stream("GET", url.copy_with(userinfo=self.url.userinfo)) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > BODY_BYTES:
                        raise ReplyTooLargeError(
                            f"the reply of {self._name} is over the limit of {BODY_BYTES // MB} MB"
                        )
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
        except httpx.TimeoutException:
            raise UnreachableError(f"cannot reach {self._name}: no answer within {self._timeout}s") from None
        except httpx.HTTPError as error:
            raise UnreachableError(f"cannot reach {self._name}: {error or type(error).__name__}") from None
        return response, bytes(body)


def _meaning(response: httpx.Response, body: bytes) -> str:
    if response.status_code in (401, 403):
        return "; check the source's credentials and what they may read"
    if response.has_redirect_location:
        return f", a redirect to {response.headers['location'].partition('?')[0]}; put the final address in `url`"
    return f": {body[:2000].decode(errors='replace')}"
