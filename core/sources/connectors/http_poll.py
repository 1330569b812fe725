"""Any JSON API that lists things, or that reports a present state."""

import io
from collections import Counter
from collections.abc import Iterator
from typing import Any, cast

from ....catalog.durations import DAY, MINUTE
from ....catalog.errors import SourceError
from ....catalog.fields import Duration, Text
from ...model.event import Rejection
from ...model.problem import StoredProblem
from ...text.format import iso
from ..connector import ID, Entry, Page, Pull, Record
from ..files.lines import read_lines
from ..formats.json_lines import read_json
from ..parse.fields import digest, lookup
from ..parse.records import unpacked
from ..partial import RETRIED_FOR, partial_reply
from ..remote import Remote

_MOST_PAGES = 100
_PARTIAL_MARKS = ("incomplete_results", "timed_out", "_shards.failed", "isPartial")
"""GitHub's search, Elasticsearch and VictoriaMetrics set these beside the items of a partial reply."""


class HttpPoll(Remote):
    """The items of a JSON API. Without `id_field` or `event_time_field`, each reading is a new sample."""

    items: Text | None = None
    """A dotted path to the list in the reply. Default: the reply is the list, or the one item."""
    next: Text | None = None
    """A dotted path to the next page's URL. Default: the `Link` header."""
    since_param: Text | None = None
    """A query parameter that is given the time of the last reading, in ISO 8601."""
    backfill: Duration = DAY
    """With `since_param`: how far back the first reading goes."""
    overlap: Duration = 5 * MINUTE
    """With `since_param`: how far each reading goes back again."""

    def is_stamped_on_arrival(self) -> bool:
        return self.event_time_field is None

    def unpack(self, payload: Record, memory: Record) -> Iterator[Record]:
        found = lookup(payload, self.items) if self.items else payload
        if found is None and self.items not in payload:
            raise ValueError(f"it has no {self.items}; check `items`")
        for item in cast(list[Any], found) if isinstance(found, list) else [found] if found else []:
            yield cast(Record, item) if isinstance(item, dict) else {"value": item}

    def pull(self, pull: Pull) -> Iterator[Page]:
        last: float | None = pull.cursor
        is_sample = not (self.id_field or self.event_time_field)
        # Several triggers may read one source at the same tick, and should not each add a sample.
        if last is not None and is_sample and pull.now // (step := pull.poll or MINUTE) <= last // step:
            return
        with self.connect(pull) as api:
            since = pull.now - self.backfill if last is None else last - (0 if is_sample else self.overlap)
            url = api.url.copy_merge_params({self.since_param: iso(int(since))}) if self.since_param else api.url
            sample: list[Entry] = []
            problems: list[StoredProblem] = []
            for _ in range(_MOST_PAGES):
                response, body = api.fetch(url)
                if not body.strip() and response.status_code != 204:
                    raise SourceError("the reply is empty")
                payloads = list(read_json(read_lines(io.BytesIO(body))))
                entries = list(unpacked(self, iter(payloads), {}))
                if entries and all(isinstance(entry, Rejection) for entry in entries):
                    raise SourceError(f"the reply cannot be read: {cast(Rejection, entries[0]).reason}")
                first = payloads[0][1] if payloads and not isinstance(payloads[0], Rejection) else None
                if self.items and (mark := next((mark for mark in _PARTIAL_MARKS if lookup(first, mark)), None)):
                    problems = [partial_reply(f"the reply has `{mark}`")]
                link = lookup(first, self.next) if self.next else response.links.get("next", {}).get("url")
                sample = sample + entries if is_sample else _with_ids(entries)
                if not (link and entries):
                    asks_again = problems and not is_sample
                    read_to = max(since + self.overlap, pull.now - RETRIED_FOR) if asks_again else pull.now
                    yield Page(sample, read_to, problems)
                    return
                if not is_sample:
                    yield Page(sample, last)
                url = url.join(link)
        raise SourceError(f"the API has more than {_MOST_PAGES} pages; narrow `url`, or set `since_param`")


def _with_ids(entries: list[Entry]) -> list[Entry]:
    """Gives each item an id from its content. Identical items in one reply are numbered, so that they all count."""
    repeats = Counter[str]()
    for entry in entries:
        if not isinstance(entry, Rejection):
            repeats[content := digest(entry[1])] += 1
            entry[1][ID] = f"{content}/{repeats[content]}"
    return entries
