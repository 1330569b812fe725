"""Events of any shape, posted to the ingest endpoint or loaded with `ingest`."""

from ..formatted import Formatted


class Webhook(Formatted):
    """Events of any shape, posted to `/ingest/NAME` or loaded from files."""
