"""Prefect parses the whole bundle of root certificates for each client that it makes, six times a run."""

import os
import ssl
from contextlib import suppress
from functools import lru_cache
from types import SimpleNamespace

import certifi
import prefect._internal.version_checking
import prefect.client.orchestration
from prefect.settings import get_current_settings


def load_certificates_once() -> None:
    """From here on Prefect's clients share one context for a bundle, until its file changes."""
    stand_in = SimpleNamespace(**{**vars(ssl), "create_default_context": _context})
    for module in (prefect.client.orchestration, prefect._internal.version_checking):  # pyright: ignore[reportPrivateUsage]
        vars(module)["ssl"] = stand_in
    with suppress(OSError):  # the first client reports it
        _context(cafile=get_current_settings().api.ssl_cert_file or certifi.where())


def _context(*, cafile: str | None = None) -> ssl.SSLContext:
    # Without a file, Prefect goes on to turn verification off, so that context is never shared.
    return _shared(cafile, os.stat(cafile).st_mtime_ns) if cafile else ssl.create_default_context()


@lru_cache(maxsize=4)
def _shared(cafile: str, _modified: int) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=cafile)
