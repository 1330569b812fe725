"""One sample of each file format and each connector's payload, for any number of events."""

import json
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from workloads import HOUR, WEB_LABELS, evenly, source, web_lines, web_source

Event = dict[str, Any]
Sample = tuple[dict[str, Any], Callable[[list[Event]], str]]
"""A source, and how a group of events is written for it."""
_GROUP = 100


def _each(line: Callable[[Event], object]) -> Callable[[list[Event]], str]:
    return lambda events: "\n".join(text if isinstance(text := line(e), str) else json.dumps(text) for e in events)


def _together(payload: Callable[[list[Event]], object]) -> Callable[[list[Event]], str]:
    return lambda events: json.dumps(payload(events))


def _message(e: Event) -> str:
    return f"{e['method']} {e['path']} {e['status']} in {e['ms']}ms for {e['ip']}"


def _plain(e: Event) -> Event:
    return {name: value for name, value in e.items() if name != "at"}


def _access(e: Event) -> str:
    stamp = datetime.fromtimestamp(e["at"], UTC).strftime("%d/%b/%Y:%H:%M:%S +0000")
    return f'{e["ip"]} - - [{stamp}] "{e["method"]} {e["path"]} HTTP/1.1" {e["status"]} {e["ms"]} "-" "curl/8"'


def _journal(e: Event) -> Event:
    fields = {"_SYSTEMD_UNIT": e["service"], "_HOSTNAME": "node-1", "PRIORITY": "6", "MESSAGE": _message(e)}
    return {"__REALTIME_TIMESTAMP": str(int(e["at"] * 1e6)), **fields}


def _alert(e: Event) -> Event:
    labels = {"alertname": f"Slow{e['method']}", "service": e["service"], "severity": "warning"}
    return {"labels": labels, "annotations": {"summary": _message(e)}}


def _workflow_run(e: Event) -> Event:
    run = {"id": e["request_id"], "name": "ci", "status": "completed", "conclusion": "success", "head_branch": "main"}
    times = {"run_started_at": e["ts"], "updated_at": e["ts"], "head_sha": e["request_id"]}
    return {"repository": {"full_name": f"shop/{e['service']}"}, "workflow_run": run | times}


def _cluster_event(e: Event) -> Event:
    return {
        "metadata": {"name": e["request_id"], "namespace": "shop", "uid": e["request_id"]},
        "involvedObject": {"kind": "Pod", "name": f"{e['service']}-7d9f8b6c5d-x2x4z", "namespace": "shop"},
        "reason": "Pulled",
        "type": "Normal",
        "message": _message(e),
        "count": 1,
        "lastTimestamp": e["ts"],
    }


def _flow_run(e: Event) -> Event:
    state = {"id": e["request_id"], "type": "COMPLETED", "name": "Completed", "timestamp": e["ts"]}
    times = {"expected_start_time": e["ts"], "start_time": e["ts"], "end_time": e["ts"], "total_run_time": 5}
    return {"id": e["request_id"], "name": "a-run", "flow_id": e["service"], "state": state, **times}


def _nanos(e: Event, later_ms: int = 0) -> str:
    return str(int(e["at"] * 1e6) * 1000 + later_ms * 10**6)


def _otlp(signal: str, key: str, item: Callable[[Event], Event]) -> Callable[[list[Event]], str]:
    def payload(events: list[Event]) -> Event:
        resource = {"attributes": [{"key": "service.name", "value": {"stringValue": events[0]["service"]}}]}
        return {f"resource{signal}": [{"resource": resource, f"scope{signal}": [{key: list(map(item, events))}]}]}

    return _together(payload)


def _span(e: Event) -> Event:
    ids = {"traceId": e["request_id"] * 2, "spanId": e["request_id"]}
    return {**ids, "name": e["path"], "kind": 2, "startTimeUnixNano": _nanos(e), "endTimeUnixNano": _nanos(e, e["ms"])}


def _log(e: Event) -> Event:
    return {"timeUnixNano": _nanos(e), "severityText": "INFO", "body": {"stringValue": _message(e)}}


def _gauge(e: Event) -> Event:
    return {"name": "queue.depth", "gauge": {"dataPoints": [{"timeUnixNano": _nanos(e), "asDouble": e["ms"]}]}}


def _matrix(events: list[Event]) -> Event:
    series = {"metric": {"__name__": "queue_depth", "instance": events[0]["service"]}}
    values = [[e["at"], str(e["ms"])] for e in events]
    return {"status": "success", "data": {"resultType": "matrix", "result": [series | {"values": values}]}}


def _streams(events: list[Event]) -> Event:
    stream = {"stream": {"app": events[0]["service"]}, "values": [[_nanos(e), _message(e)] for e in events]}
    return {"status": "success", "data": {"resultType": "streams", "result": [stream]}}


_CSV = ("ts", *WEB_LABELS, "ms", "ip")
_TEXT = r"(?P<time>\S+) (?P<level>\w+) (?P<message>.*)"
LOGS = _otlp("Logs", "logRecords", _log)
SAMPLES: dict[str, Sample] = {
    "format `json`": (web_source(), _each(_plain)),
    "format `json` with `id_field`": (web_source(id_field="request_id"), _each(_plain)),
    "format `csv`": (web_source(format="csv"), _each(lambda e: ",".join(str(e[name]) for name in _CSV))),
    "format `logfmt`": (
        web_source(format="logfmt"),
        _each(lambda e: " ".join([*(f"{name}={e[name]}" for name in _CSV), f'msg="{e["msg"]}"'])),
    ),
    "format `access`": (source("web", "file", format="access"), _each(_access)),
    "format `docker`": (
        source("web", "file", format="docker"),
        _each(lambda e: {"log": _message(e) + "\n", "stream": "stdout", "time": e["ts"]}),
    ),
    "format `journald`": (source("web", "file", format="journald"), _each(_journal)),
    "format `text`": (
        source("web", "file", format="text", pattern=_TEXT),
        _each(lambda e: f"{e['ts']} INFO {_message(e)}"),
    ),
    "`alertmanager`": (
        source("web", "alertmanager"),
        _together(lambda events: {"status": "firing", "alerts": [_alert(e) | {"startsAt": e["ts"]} for e in events]}),
    ),
    "`prometheus_alerts`": (
        source("web", "prometheus_alerts"),
        _together(lambda es: {"data": {"alerts": [_alert(e) | {"state": "firing", "activeAt": e["ts"]} for e in es]}}),
    ),
    "`prometheus`": (source("web", "prometheus"), _together(_matrix)),
    "`loki`": (source("web", "loki"), _together(_streams)),
    "`github`": (source("web", "github"), _each(_workflow_run)),
    "`kubernetes`": (source("web", "kubernetes"), _together(lambda es: {"items": list(map(_cluster_event, es))})),
    "`prefect`": (source("web", "prefect"), _each(_flow_run)),
    "`http_poll`": (
        web_source(items="items") | {"connector": "http_poll"},
        _together(lambda events: {"items": list(map(_plain, events))}),
    ),
    "`otlp` traces": (source("web", "otlp"), _otlp("Spans", "spans", _span)),
    "`otlp` logs": (source("web", "otlp"), LOGS),
    "`otlp` metrics": (source("web", "otlp"), _otlp("Metrics", "metrics", _gauge)),
}


def groups(size: int) -> Iterator[list[Event]]:
    events = (
        json.loads(line) | {"at": at}
        for line, at in zip(web_lines(evenly(size, HOUR)), evenly(size, HOUR), strict=True)
    )
    while group := list(islice(events, _GROUP)):
        yield group


def content(sample: Sample, events: list[list[Event]]) -> bytes:
    header = [",".join(_CSV)] if sample[0]["config"].get("format") == "csv" else []
    return "\n".join([*header, *map(sample[1], events), ""]).encode()
