"""GitHub's webhooks for deployments and Actions."""

import hmac
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote_to_bytes

from ....catalog.references import Resolver, Secret
from ....catalog.sources import Label
from ..connector import ID, TEXT, TIME, Connector, Record, Traits
from ..parse.fields import first_of, lookup
from ..parse.times import from_iso

_FORM = b"payload="


class GitHub(Connector):
    """`deployment_status`, `workflow_run` and `workflow_job` webhooks, posted to `/ingest/NAME`."""

    sample_paths = ("deployment_status.state", "workflow_run.id", "workflow_job.id")
    traits = Traits(speaks_only_of_changes=True)
    default_labels = (
        Label(name="repository", field="repository.full_name", primary=True),
        Label(name="event"),
        Label(name="status"),
        Label(name="environment"),
        Label(name="workflow", field="workflow_name"),
        Label(name="job"),
        Label(name="branch"),
    )
    details = ("sha", "url")

    secret: Secret = None
    """The webhook's secret. A post that is signed with it needs no ingest token."""

    def takes_signatures(self) -> bool:
        return self.secret is not None

    def is_signed(self, headers: Mapping[str, str], body: bytes, resolve: Resolver) -> bool:
        secret = resolve(self.secret or "")
        expected = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
        return bool(secret) and hmac.compare_digest(expected.encode(), headers.get("x-hub-signature-256", "").encode())

    def content(self, body: bytes) -> bytes:
        """Unwraps the form that GitHub sends unless the webhook is set to JSON."""
        return unquote_to_bytes(body.removeprefix(_FORM).replace(b"+", b" ")) if body.startswith(_FORM) else body

    def delivery_key(self, headers: Mapping[str, str], body: bytes) -> str | None:
        return headers.get("x-github-delivery") or super().delivery_key(headers, body)

    def unpack(self, payload: Record, memory: Record) -> Iterator[Record]:
        """Runs and jobs count once, when they end. Pings and other kinds of event give nothing."""
        if "deployment_status" in payload:
            yield payload | _deployment(payload)
        elif "workflow_job" in payload:
            if payload["workflow_job"]["status"] == "completed":
                yield payload | _job(payload)
        elif "workflow_run" in payload:
            if payload["workflow_run"]["status"] == "completed":
                yield payload | _run(payload)
        elif not payload.keys() & {"repository", "sender", "zen"}:
            raise ValueError("not a GitHub webhook")


def _deployment(payload: Record) -> Record:
    status, deployment = payload["deployment_status"], payload["deployment"]
    environment = status.get("environment") or deployment.get("environment")
    told = f": {status['description']}" if status.get("description") else ""
    what = f"deploy {deployment.get('sha', '')[:7]} of {payload['repository']['full_name']} to {environment}"
    return {
        "event": "deployment_status",
        "status": status["state"],
        "environment": environment,
        "branch": None if deployment.get("ref") == deployment.get("sha") else deployment.get("ref"),
        "sha": deployment.get("sha"),
        "url": first_of(status, "log_url", "target_url"),
        ID: f"deployment_status/{status['id']}/{status['state']}",
        TIME: first_of(status, "created_at", "updated_at"),
        TEXT: f"{what}: {status['state']}{told}",
    }


def _run(payload: Record) -> Record:
    run = payload["workflow_run"]
    name = run.get("name") or lookup(payload, "workflow.name") or run.get("path")
    record = _finished(payload, "workflow_run", f"workflow {name}", run.get("run_started_at"), run["updated_at"])
    return record | {"workflow_name": name}


def _job(payload: Record) -> Record:
    job = payload["workflow_job"]
    record = _finished(payload, "workflow_job", f"job {job['name']}", job.get("started_at"), job["completed_at"])
    if failed := [step["name"] for step in job.get("steps") or () if step.get("conclusion") == "failure"]:
        record[TEXT] += f" at step {failed[0]}"
    return record | {"workflow_name": job.get("workflow_name"), "job": job["name"]}


def _finished(payload: Record, event: str, what: str, started: str | None, ended: str) -> Record:
    work = payload[event]
    sha, branch = work.get("head_sha") or "", work.get("head_branch")
    record = {
        "event": event,
        "status": work["conclusion"],
        "branch": branch,
        "sha": sha,
        "url": work.get("html_url"),
        ID: f"{event}/{work['id']}/{work.get('run_attempt')}/{work['conclusion']}",
        TIME: ended,
        TEXT: f"{what} of {payload['repository']['full_name']} on {branch} ({sha[:7]}): {work['conclusion']}",
    }
    with suppress(TypeError, ValueError):
        record["duration_s"] = round(from_iso(ended) - from_iso(started or ""), 6)
    return record
