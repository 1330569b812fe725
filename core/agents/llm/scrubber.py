"""Makes text from a model or an MCP server safe to store: removes secrets and control characters, and cuts it."""

from collections.abc import Iterable

from ...text.escaping import one_line, plain
from ...text.masking import MASK, SECRETS_ONLY, Masker

# Local servers take keys such as `ollama` or `EMPTY`, which are no secret and may well be the name of a service.
SHORTEST_SECRET = 7
# Read past the cut, so that a secret which straddles it is still recognised.
_MARGIN = 4000


class Scrubber:
    def __init__(self, secrets: Iterable[str], outside: Masker = SECRETS_ONLY) -> None:
        """`secrets` are the run's own credentials, which a server may repeat anywhere in its replies.

        `outside` masks the results of MCP tools, whose email addresses get the same stand-ins as those in events.
        """
        self._outside = outside
        self._secrets = sorted({each for each in secrets if len(each) >= SHORTEST_SECRET}, key=len, reverse=True)

    def own(self, text: str) -> str:
        """Cleans our own text. The store has already masked the events in it."""
        clean = plain(text)
        for secret in self._secrets:
            clean = clean.replace(secret, MASK)
        return clean

    def result(self, text: str, limit: int) -> str:
        return self.text(text, limit, self._outside)

    def text(self, text: str, limit: int, masker: Masker = SECRETS_ONLY) -> str:
        clean = masker.text(self.own(text[: limit + _MARGIN])).strip()
        if len(clean) <= limit and len(text) <= limit + _MARGIN:
            return clean
        return f"{clean[:limit]}\n[cut: {len(text):,} characters in all]"

    def line(self, text: str, width: int = 300) -> str:
        return one_line(self.text(text, _MARGIN), width)
