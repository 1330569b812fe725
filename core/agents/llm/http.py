"""The HTTP client under every model and MCP connection."""

from collections.abc import Mapping
from typing import cast

import httpx2

from ....catalog.errors import UsageError

CONNECT_SECONDS = 10


def http_client(
    timeout: float, proxy: str | None = None, headers: Mapping[str, str] | None = None
) -> httpx2.AsyncClient:
    """Goes only where the catalog says: it takes no proxy from the environment, and follows no redirect by itself."""
    limit = httpx2.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS))
    return httpx2.AsyncClient(timeout=limit, proxy=proxy, headers=headers, trust_env=False, follow_redirects=False)


def require_http(url: str, what: str) -> None:
    try:
        parsed = httpx2.URL(url)
    except httpx2.InvalidURL:
        parsed = httpx2.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise UsageError(f"{what} must be a URL that starts with http:// or https://")


def require_header_text(value: str, what: str) -> None:
    """The HTTP library's own complaint would quote the value."""
    if not (value.isascii() and value.isprintable()):
        raise UsageError(f"{what} holds a line break or another character that an HTTP header cannot")


def first_cause(error: BaseException) -> str:
    """What lies under the wrappers, such as a refused connection or a certificate that failed."""
    text = ""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, BaseExceptionGroup):
            cause = cast(BaseExceptionGroup[BaseException], cause).exceptions[0]
        else:
            text, cause = str(cause) or text or type(cause).__name__, cause.__cause__
    return text
