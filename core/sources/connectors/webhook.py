"""Events of any shape, posted to the ingest endpoint or loaded with `ingest`."""

from ..formatted import Formatted


class Webhook(Formatted):
    """Events of any shape, posted to `/ingest/NAME` or loaded from files."""

    def is_stamped_on_arrival(self) -> bool:
        return self.event_time_field is None and self.format in (None, "json", "csv")
