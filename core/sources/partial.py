"""Recognises replies that have status 200 although a part of the server's data could not be read."""

import re

from ...catalog.durations import DAY
from ..model.problem import StoredProblem
from .connector import Record
from .parse.fields import lookup

RETRIED_FOR = DAY
"""What a partial reply covered is asked for again until it is this old, so a standing warning never stalls a source."""

_ABOUT_THE_QUERY = re.compile(r"PromQL (?:info|warning)|\d+ more (?:\w+ )?annotations omitted")
"""Prometheus's engine starts its remarks on an expression like this. Asking again would not change them."""


def why_partial(reply: Record) -> str | None:
    """Thanos, Mimir, Loki and Prometheus's remote read say so in `warnings`, and VictoriaMetrics in `isPartial`."""
    if reply.get("isPartial") is True:
        return "a storage node did not answer"
    return next((warning for warning in warnings_in(reply) if not _ABOUT_THE_QUERY.match(warning)), None)


def warnings_in(reply: Record) -> list[str]:
    return list(map(str, reply.get("warnings") or lookup(reply, "data.warnings") or ()))


def partial_reply(why: str) -> StoredProblem:
    return StoredProblem(
        "partial-reply",
        f"its server answers with what may be only a part of the data: {why}",
        "Repair the part of the server that does not answer. What is missing is asked for again for a day.",
    )
