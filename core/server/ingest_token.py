"""The bearer token that posts need."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from ...catalog.errors import UsageError
from ..settings import Settings


def token_path(settings: Settings) -> Path:
    return settings.state_folder() / "ingest-token"


def ingest_token(settings: Settings) -> str:
    """Gives the token from the settings, or else one generated once into a file that only its owner can read."""
    if settings.ingest_token:
        token = settings.ingest_token.get_secret_value()
    else:
        if not (path := token_path(settings)).exists():
            # The finished file is linked into place, so processes that start together end up with the same token.
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
                print(secrets.token_urlsafe(32), file=draft, flush=True)
                os.fsync(draft.fileno())
                os.link(draft.name, path)
        token = path.read_text()
    if not token.strip():
        raise UsageError(f"the ingest token is blank; set INGEST_TOKEN to a value, or delete {token_path(settings)}")
    return token.strip()
