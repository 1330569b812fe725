"""PromQL queries, sampled over every step since the last reading."""

import math
from collections.abc import Iterator
from typing import Self

from pydantic import model_validator

from ....catalog.durations import DAY, MINUTE
from ....catalog.errors import SourceError
from ....catalog.fields import Duration, Section, Text, as_text
from ....catalog.sources import Label
from ..connector import LABELS, TEXT, TIME, Page, Pull, Record
from ..http_api import HttpApi, ReplyTooLargeError, UnreachableError
from ..parse.event_text import filled
from ..parse.fields import digest
from ..remote import Remote

_SAMPLES_A_PAGE = 20_000
_MOST_STEPS = 720
"""One request asks for at most this many steps. Prometheus refuses more than 11,000."""


class Query(Section):
    promql: str
    """An expression that gives one number for each series."""
    event_type: Text | None = None
    """What it measures, such as `disk_used_pct`. Default: the metric's name, or else the expression."""
    text: Text | None = None
    """A sample's line, from the series' labels and `{value}`."""


class Prometheus(Remote):
    """Samples of PromQL queries, one for each series and `poll` (1m)."""

    sample_paths = ("data.result.0.metric",)
    default_labels = (
        Label(name="instance", primary=True),
        Label(name="event_type"),
        Label(name="value", type="number"),
    )
    open_labels = True

    queries: list[Query] = []
    """What to sample."""
    backfill: Duration = DAY
    """How far back a query's first reading goes."""

    @model_validator(mode="after")
    def _has_queries(self) -> Self:
        if self.url is not None and not self.queries:
            raise ValueError("`queries` is missing; write a list of {promql, event_type}")
        return self

    def unpack(self, payload: Record, memory: Record) -> Iterator[Record]:
        """Reads a saved reply of `/api/v1/query` or `/api/v1/query_range`."""
        return _samples(series_in(payload), self.queries[0] if len(self.queries) == 1 else Query(promql="value"))

    def pull(self, pull: Pull) -> Iterator[Page]:
        step = pull.poll or MINUTE
        queries = {digest(query.promql, query.event_type): query for query in self.queries}
        stored: dict[str, float] = pull.cursor or {}
        read_to = {key: stored.get(key, pull.now - max(self.backfill, step)) for key in queries}
        refused: list[SourceError] = []
        with self.connect(pull) as api:
            for key, query in queries.items():
                try:
                    for series, steps in ranges(api, query.promql, read_to[key], pull.now, step):
                        read_to = read_to | {key: steps[-1]}
                        yield Page(_samples(series, query), read_to)
                except UnreachableError:
                    raise
                except SourceError as error:
                    refused.append(SourceError(f"query {query.event_type or query.promql}: {error}"))
        if refused:  # Raised last, so that one wrong query does not hold up the others.
            raise refused[0]


def ranges(api: HttpApi, promql: str, after: float, end: float, step: int) -> Iterator[tuple[list[Record], range]]:
    """Yields the series at each multiple of `step` in (after, end]. The more series, the fewer steps a page has."""
    start, count = (int(after) // step + 1) * step, 30
    while steps := range(start, min(start + count * step, int(end) + 1), step):
        try:
            reply = api.get("/api/v1/query_range", {"query": promql, "start": start, "end": steps[-1], "step": step})
        except ReplyTooLargeError:
            if not (count := len(steps) // 4):
                raise
            continue
        yield (series := series_in(reply)), steps
        start, count = steps[-1] + step, min(max(_SAMPLES_A_PAGE // (len(series) or 1), 1), _MOST_STEPS)


def series_in(reply: Record) -> list[Record]:
    if reply.get("status") == "error" or reply["data"]["resultType"] not in ("matrix", "vector"):
        raise ValueError(f"not series of samples: {reply.get('error') or reply['data']['resultType']}")
    return reply["data"]["result"] or []


def _samples(series: list[Record], query: Query) -> Iterator[Record]:
    for one in series:
        labels = {name: value for name, value in one["metric"].items() if name != "__name__"}
        event_type = query.event_type or one["metric"].get("__name__") or query.promql
        base = {**labels, "metric": one["metric"], "event_type": event_type, LABELS: labels}
        points = one.get("values") or ([one["value"]] if "value" in one else [])
        samples = [(at, value) for at, spelled in points if math.isfinite(value := float(spelled))]
        shown = [{**base, "value": (short := as_text(float(f"{value:.6g}"))), "val": short} for _, value in samples]
        texts = filled(query.text, shown, {}) if query.text else [None] * len(shown)
        where = " ".join(f"{name}={value}" for name, value in labels.items())
        for (at, value), record, text in zip(samples, shown, texts, strict=True):
            yield record | {"value": value, TIME: at, TEXT: text or f"{event_type} {record['value']} {where}".strip()}
