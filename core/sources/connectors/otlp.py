"""OpenTelemetry logs, metrics and traces, in OTLP's JSON encoding."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

from ....catalog.fields import as_text
from ....catalog.sources import Label
from ...model.event import Rejection
from ..connector import ID, LABELS, TEXT, TIME, Connector, Record, Traits
from ..parse.fields import digest, lookup, text_of
from ..parse.records import MISSHAPEN, fields_read, misshapen

_KINDS = dict(enumerate((None, "internal", "server", "client", "producer", "consumer")))
_LEVELS = ("trace", "debug", "info", "warn", "error", "fatal")
_CUMULATIVE = (2, "AGGREGATION_TEMPORALITY_CUMULATIVE")
_FAILED = (2, "STATUS_CODE_ERROR")
_FORGET_AFTER_NS = 86400 * 10**9


class Otlp(Connector):
    """OpenTelemetry logs, metrics and traces, posted to `/v1/logs`, `/v1/metrics` and `/v1/traces`."""

    sample_paths = ("resourceSpans", "resourceLogs", "resourceMetrics")
    traits = Traits(carries_spans=True, takes_otlp=True)
    default_labels = (
        Label(name="service", primary=True),
        Label(name="operation"),
        Label(name="kind"),
        Label(name="status"),
        Label(name="level"),
        Label(name="metric"),
        Label(name="duration_ms", type="number"),
        Label(name="value", type="number"),
    )
    open_labels = True
    details = ("trace_id", "span_id", "parent_id")
    remembers = True

    def delivery_key(self, headers: Mapping[str, str], body: bytes) -> str | None:
        """Falls back on the body's hash. Exporters retry with the same bytes, and no two other exports are alike."""
        return super().delivery_key(headers, body) or hashlib.sha256(body).hexdigest()

    def unpack(self, payload: Record, memory: Record) -> Iterator[Record | Rejection]:
        if payload and not payload.keys() & set(self.sample_paths):
            raise ValueError("not OTLP: it has no resourceLogs, resourceMetrics or resourceSpans")
        paths, newest = fields_read(self), 0
        for signal, key, read in (("Spans", "spans", _span), ("Logs", "logRecords", _log)):
            for origin, item in _items(payload, signal, key):
                try:
                    yield _with_fields(paths, read(origin, item), item)
                except MISSHAPEN as error:
                    yield misshapen(item, error)
        for origin, metric in _items(payload, "Metrics", "metrics"):
            try:
                for record in _points(origin, metric, memory):
                    newest = max(newest, record[TIME])
                    yield _with_fields(paths, record, metric)
            except MISSHAPEN as error:
                yield misshapen(metric, error)
        for series in [name for name, (_, at, *_) in memory.items() if at < newest - _FORGET_AFTER_NS]:
            del memory[series]


def _with_fields(paths: list[str], record: Record, item: Record) -> Record:
    """Fills in the catalog's paths that name an attribute (`http.route`) or a field of the payload (`status.code`)."""
    for path in paths:
        if lookup(record, path) is None:
            places = (record["attributes"], record["resource"], {"resource.attributes": record["resource"]}, item)
            record[path] = next((value for place in places if (value := lookup(place, path)) is not None), None)
    return record


def _items(payload: Record, signal: str, key: str) -> Iterator[tuple[Record, Record]]:
    for group in payload.get(f"resource{signal}") or ():
        resource = _attributes(group.get("resource") or {})
        origin = {"service": resource.get("service.name", "unknown_service"), "resource": resource}
        for scope in group.get(f"scope{signal}") or ():
            for item in scope.get(key) or ():
                yield origin, item


def _attributes(holder: Record, key: str = "attributes") -> Record:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in holder.get(key) or ()}


def _value(wrapped: Record) -> Any:
    for kind, value in wrapped.items():
        if kind == "arrayValue":
            return [_value(item) for item in value.get("values") or ()]
        return _attributes(value, "values") if kind == "kvlistValue" else value
    return None


def _whole(holder: Record, key: str) -> int:
    if not 0 <= (number := int(holder.get(key) or 0)) < 2**64:
        raise ValueError(f"{key} is out of range")
    return number


def _exception(attributes: Record) -> str:
    return ": ".join(str(part) for key in ("exception.type", "exception.message") if (part := attributes.get(key)))


def _span(origin: Record, span: Record) -> Record:
    start = _whole(span, "startTimeUnixNano")
    duration_ms = round(max(_whole(span, "endTimeUnixNano") - start, 0) / 1e6, 3)
    name, kind, status = span.get("name", "span"), span.get("kind"), span.get("status") or Record()
    failed = status.get("code") in _FAILED
    text = f"{name} took {duration_ms:.1f}ms"
    if failed:
        thrown = (_exception(_attributes(event)) for event in span.get("events") or ())
        why = next(filter(None, thrown), status.get("message") or "error")
        text = f"{name} failed after {duration_ms:.1f}ms: {why}"
    trace_id, span_id = span.get("traceId", "").lower(), span.get("spanId", "").lower()
    return {
        **origin,
        "attributes": _attributes(span) if "attributes" in span else None,
        "operation": name,
        "kind": kind.removeprefix("SPAN_KIND_").lower() if isinstance(kind, str) else _KINDS.get(kind or 0),
        "status": "error" if failed else "ok",
        "duration_ms": duration_ms,
        "trace_id": trace_id,
        "span_id": span_id,
        "parent_id": (span.get("parentSpanId") or "").lower(),
        TIME: start,
        TEXT: text,
    }


def _log(origin: Record, log: Record) -> Record:
    attributes, body, severity = _attributes(log), _value(log.get("body") or {}), log.get("severityNumber")
    if isinstance(severity, int) and 1 <= severity <= 24:
        level = _LEVELS[(severity - 1) // 4]
    else:
        level = (log.get("severityText") or str(severity or "").removeprefix("SEVERITY_NUMBER_")).lower()
    message = text_of(body) or log.get("eventName") or ""
    thrown = attributes.get("exception.stacktrace") or _exception(attributes)
    return {
        **origin,
        "attributes": attributes,
        "body": body,
        "level": level,
        "trace_id": (log.get("traceId") or "").lower(),
        TIME: _whole(log, "timeUnixNano") or _whole(log, "observedTimeUnixNano"),
        TEXT: f"{message}\n{thrown}".strip(),
    }


def _points(origin: Record, metric: Record, memory: Record) -> Iterator[Record]:
    """Yields a gauge's value, a counter's rate, or a histogram's mean since the point before."""
    kinds = ("gauge", "sum", "histogram", "exponentialHistogram", "summary")
    kind = next((kind for kind in kinds if kind in metric), "gauge")
    data: Record = metric.get(kind) or {}
    name, unit = metric["name"], metric.get("unit", "")
    cumulative = kind == "summary" or data.get("aggregationTemporality") in _CUMULATIVE
    for point in data.get("dataPoints") or ():
        attributes, at = _attributes(point), _whole(point, "timeUnixNano")
        amount = point.get("asDouble", point.get("asInt", point.get("sum")))
        if amount is None or not math.isfinite(float(amount)):
            continue
        series = digest(origin["resource"], name, attributes)
        start, total, count = _whole(point, "startTimeUnixNano"), float(amount), _whole(point, "count")
        is_level = kind == "gauge" or (kind == "sum" and not data.get("isMonotonic"))
        if cumulative and not is_level:
            start, total, count = _since_last(memory, series, start, at, total, count)
        if is_level:
            value, suffix = total, ""
        elif kind == "sum":
            value, suffix = (total / (at - start) * 1e9, "/s") if 0 < start < at else (total, "")
        else:
            value, suffix = total / count if count else None, " on average"
        if value is not None and (is_level or not cumulative or start):
            shown = " ".join(f"{key}={text_of(part)}" for key, part in attributes.items())
            yield {
                **origin,
                "attributes": attributes,
                "metric": name,
                "value": value,
                LABELS: {key.replace(".", "_"): part for key, part in attributes.items()},
                ID: f"{series}/{at}",
                TIME: at,
                TEXT: f"{name} {as_text(round(value, 6))}{'' if unit == '1' else unit}{suffix} {shown}".strip(),
            }


def _since_last(memory: Record, series: str, start: int, at: int, total: float, count: int) -> tuple[int, float, int]:
    """Gives the start, sum and count of what was added since the series' last point, or since it was reset."""
    before = memory.get(series)
    if before is None or before[1] < at:
        memory[series] = [start, at, total, count]
    if before is None or before[0] != start or before[1] >= at or before[2] > total or before[3] > count:
        return start, total, count
    return before[1], total - before[2], count - before[3]
