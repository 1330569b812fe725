"""Against the OpenTelemetry SDK's own exporters."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.logs import SeverityNumber
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind

from prefect_triage.catalog.errors import InputError, LimitError
from prefect_triage.core.sources.connectors.otlp_protobuf import json_lines
from prefect_triage.core.sources.limits import JSON_CONTAINERS, JSON_VALUES, MB, PROTOBUF_ITEMS
from support.sources import NOON, serving

CART = Resource({"service.name": "cart"})
START = int(NOON) * 10**9


@pytest.mark.parametrize("compression", [Compression.NoCompression, Compression.Gzip])
def test_what_the_sdk_exports(source, compression):
    it = source("otlp")
    with serving(it.path) as endpoint:

        def exporter(kind, signal):
            headers = {"Authorization": endpoint.headers["authorization"]}
            return kind(endpoint=str(endpoint.base_url.join(f"/v1/{signal}")), headers=headers, compression=compression)

        traces = TracerProvider(resource=CART)
        traces.add_span_processor(BatchSpanProcessor(exporter(OTLPSpanExporter, "traces")))
        tracer = traces.get_tracer("test")
        with tracer.start_as_current_span("POST /pay", kind=SpanKind.SERVER) as parent:
            with pytest.raises(TimeoutError), tracer.start_as_current_span("charge", kind=SpanKind.CLIENT):
                raise TimeoutError("bank is slow")
            parent.set_attribute("http.route", "/pay")
        traces.shutdown()

        logs = LoggerProvider(resource=CART)
        logs.add_log_record_processor(SimpleLogRecordProcessor(exporter(OTLPLogExporter, "logs")))
        logs.get_logger("test").emit(body="refused token=abc123def", severity_number=SeverityNumber.ERROR)
        logs.shutdown()

        metrics = MeterProvider([PeriodicExportingMetricReader(exporter(OTLPMetricExporter, "metrics"))], CART)
        meter = metrics.get_meter("test")
        meter.create_gauge("disk.used", "%").set(91.5, {"mount.point": "/var"})
        latency = meter.create_histogram("latency", "ms")
        latency.record(10)
        metrics.force_flush()
        latency.record(500)
        metrics.shutdown()

    pay, charge, log, *points = it.events
    assert pay.labels == {"service": "cart", "operation": "POST /pay", "kind": "server", "status": "ok"}
    assert charge.details["parent_id"] == pay.details["span_id"] == f"{parent.get_span_context().span_id:016x}"
    assert (charge.labels["status"], charge.text.endswith("TimeoutError: bank is slow")) == ("error", True)
    assert (log.text, log.labels) == ("refused token=[masked]", {"service": "cart", "level": "error"})
    assert [point.numbers["value"] for point in points if point.labels["metric"] == "latency"] == [10, 500]
    assert "disk.used 91.5% mount.point=/var" in it.texts


def test_a_partial_failure_and_a_retry_are_answered_as_otlp_asks(source):
    it, request = source("otlp"), ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    spans.add(name="timed", start_time_unix_nano=START, end_time_unix_nano=START + 10**6)
    spans.add(name="untimed")
    protobuf = {"Content-Type": "application/x-protobuf"}
    with serving(it.path) as endpoint:
        for path in ("/v1/traces", "/ingest/it/v1/traces"):
            reply = endpoint.post(path, content=request.SerializeToString(), headers=protobuf)
            assert ExportTraceServiceResponse.FromString(reply.content).partial_success.rejected_spans == 1
        assert endpoint.post("/v1/traces", content=b"\xff\xff", headers=protobuf).status_code == 400
        assert endpoint.post("/v1/logs", json={"resourceLogs": []}).json() == {}
        spans.extend([spans[1]] * PROTOBUF_ITEMS)
        assert endpoint.post("/v1/traces", content=request.SerializeToString(), headers=protobuf).status_code == 413
    assert it.texts == ["timed took 1.0ms"]


def test_a_counter_becomes_its_rate_across_deliveries_and_resets(source):
    it = source("otlp")
    for start, second, total in [(0, 10, 100), (0, 20, 150), (25, 30, 10)]:
        point = {
            "startTimeUnixNano": str(START + start * 10**9),
            "timeUnixNano": str(START + second * 10**9),
            "asInt": str(total),
        }
        metric = {"name": "orders", "sum": {"isMonotonic": True, "aggregationTemporality": 2, "dataPoints": [point]}}
        it.post({"resourceMetrics": [{"scopeMetrics": [{"metrics": [metric]}]}]})
    assert [event.numbers["value"] for event in it.events] == [10, 5, 2]


def test_the_protocols_own_examples(source, cases):
    it = source("otlp")
    accepted = {path.stem: it.load(path).accepted for path in (cases / "wire" / "otlp").iterdir()}
    assert accepted == {"trace": 1, "logs": 1, "metrics": 4}
    assert it.count("service") == {"my.service": 6}


def test_labels_can_name_an_attribute_or_a_field_of_the_payload(source):
    fields = {"route": "http.route", "host": "host.name", "box": "resource.attributes.host.name", "span": "name"}
    it = source("otlp", labels=[{"name": name, "field": field} for name, field in fields.items()])
    span = {"name": "pay", "startTimeUnixNano": START, "attributes": [{"key": "http.route", "value": {"intValue": 7}}]}
    resource = {"attributes": [{"key": "host.name", "value": {"stringValue": "web-1"}}]}
    it.post({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [span]}]}]})
    assert it.count(*fields) == {("7", "web-1", "web-1", "pay"): 1}


def within(content, *fields):
    """Protobuf for `content` inside these field numbers, outermost first."""
    for field in reversed(fields):
        size = bytes(len(content) >> shift & 0x7F | 0x80 for shift in (0, 7, 14, 21)) + b"\0"
        content = bytes([field << 3 | 2]) + size + content
    return content


@pytest.mark.parametrize(
    ("signal", "body", "limit"),
    [
        ("traces", lambda: within(b"\x12\0" * (PROTOBUF_ITEMS + 1), 1, 2), "spans, logs"),
        ("metrics", lambda: within(b"\x0a\0" * PROTOBUF_ITEMS, 1, 2, 2, 5), "data points"),
        ("traces", lambda: within(b"\x4a\0" * (PROTOBUF_ITEMS + 1), 1, 2, 2), "objects in one Span"),
        ("logs", lambda: b"\x0a\0" * JSON_CONTAINERS, "objects"),
        ("metrics", lambda: within(b"\1" * JSON_VALUES + b"\1", 1, 2, 2, 10, 1, 8, 2), "values"),
    ],
)
def test_an_export_is_counted_before_it_is_parsed(signal, body, limit):
    with pytest.raises(LimitError, match=limit):
        json_lines(signal, body() + b"\xff")  # which would fail a parse


def test_a_large_export_loses_no_span(source):
    it, request = source("otlp"), ExportTraceServiceRequest()
    for scope in (request.resource_spans.add().scope_spans.add() for _ in range(2)):
        for number in range(1000):
            span = scope.spans.add(name="pay" * 100, start_time_unix_nano=START + number, kind=2, flags=1)
            span.attributes.add(key="tries").value.int_value = -1
    assert it.post(json_lines("traces", request.SerializeToString())).accepted == 2000


@given(st.binary(max_size=40))
def test_any_bytes_are_read_or_refused(tail):
    with suppress(InputError):
        assert isinstance(json_lines("traces", within(b"x" * MB, 15) + tail), bytes)
