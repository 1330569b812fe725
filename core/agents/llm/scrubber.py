"""Makes text from a model or an MCP server safe to store: removes secrets and control characters, and cuts it."""

from collections.abc import Iterable

from ...text.escaping import one_line, plain
from ...text.masking import MASK, mask

# Local servers take keys such as `ollama` or `EMPTY`, which are no secret and may well be the name of a service.
SHORTEST_SECRET = 7
# Read past the cut, so that a secret which straddles it is still recognised.
_MARGIN = 4000


class Scrubber:
    def __init__(self, secrets: Iterable[str]) -> None:
        """`secrets` are the run's own credentials, which a server may repeat anywhere in its replies."""
        self._secrets = sorted({each for each in secrets if len(each) >= SHORTEST_SECRET}, key=len, reverse=True)

    def own(self, text: str) -> str:
        """Cleans our own text. Its events were masked on arrival, and masking it again would hide `auth: 500`."""
        clean = plain(text)
        for secret in self._secrets:
            clean = clean.replace(secret, MASK)
        return clean

    def text(self, text: str, limit: int) -> str:
        clean = mask(self.own(text[: limit + _MARGIN])).strip()
        if len(clean) <= limit and len(text) <= limit + _MARGIN:
            return clean
        return f"{clean[:limit]}\n[cut: {len(text):,} characters in all]"

    def line(self, text: str, width: int = 300) -> str:
        return one_line(self.text(text, _MARGIN), width)
