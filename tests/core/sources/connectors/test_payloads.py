"""Whatever one part of a payload is changed to, the result is events and rejections, never a crash."""

import copy

import pytest

from support.sources import NOON

AT, NANOS = "2026-03-02T12:00:00Z", str(int(NOON) * 10**9)
PAIRS = [{"key": "a", "value": {"arrayValue": {"values": [{"intValue": "1"}]}}}]
POINT = {"timeUnixNano": NANOS, "startTimeUnixNano": "1", "sum": 1, "count": "1", "attributes": PAIRS}
SPAN = {"name": "a", "kind": 2, "traceId": "ab", "startTimeUnixNano": NANOS, "status": {"code": 2}}
METRIC = {"name": "a", "histogram": {"aggregationTemporality": 2, "dataPoints": [POINT]}}
DEATH = {"terminated": {"exitCode": 1, "reason": "Error", "finishedAt": AT}}
PAYLOADS = {
    "alertmanager": {
        "status": "firing",
        "alerts": [{"labels": {"a": "b"}, "annotations": {"summary": "c"}, "startsAt": AT}],
    },
    "prometheus_alerts": {"data": {"alerts": [{"labels": {"a": "b"}, "state": "firing", "activeAt": AT}]}},
    "prometheus": {"data": {"resultType": "matrix", "result": [{"metric": {"a": "b"}, "values": [[NOON, "1"]]}]}},
    "loki": {"streams": [{"stream": {"app": "a"}, "values": [[NANOS, "line"]]}]},
    "github": {
        "repository": {"full_name": "a/b"},
        "deployment": {"sha": "abc"},
        "deployment_status": {"id": 1, "state": "failure", "created_at": AT},
    },
    "prefect": {
        "id": "1",
        "flow_id": "2",
        "end_time": AT,
        "total_run_time": 1,
        "state": {"type": "COMPLETED", "timestamp": AT},
    },
    "kubernetes": {
        "items": [
            {"metadata": {"name": "a"}, "involvedObject": {"kind": "Pod", "name": "a"}, "count": 2, "eventTime": AT},
            {
                "metadata": {"name": "a"},
                "spec": {},
                "status": {"startTime": AT, "containerStatuses": [{"name": "a", "restartCount": 1, "state": DEATH}]},
            },
        ]
    },
    "otlp": {
        "resourceSpans": [{"resource": {"attributes": PAIRS}, "scopeSpans": [{"spans": [SPAN]}]}],
        "resourceLogs": [{"scopeLogs": [{"logRecords": [{"timeUnixNano": NANOS, "body": {"stringValue": "a"}}]}]}],
        "resourceMetrics": [{"scopeMetrics": [{"metrics": [METRIC]}]}],
    },
}
ODD_VALUES = [None, True, -1, 1e308, "", "NaN", "9" * 400, "\0", [], [[1]], {}, {"\0 é": {}}]


def variations(value):
    yield from ODD_VALUES
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        for inner in variations(value[key]):
            changed = copy.copy(value)
            changed[key] = inner
            yield changed


@pytest.mark.parametrize("connector", PAYLOADS)
def test_every_variation_is_answered(source, connector):
    it = source(connector)
    receipt = it.post(PAYLOADS[connector])
    assert (receipt.accepted > 0, receipt.errors) == (True, [])
    receipt = it.post(list(variations(PAYLOADS[connector])))
    assert receipt.rejected > 0
    assert len(it.events) == it.state.accepted
