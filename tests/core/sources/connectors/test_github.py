import hashlib
import hmac
import json
from urllib.parse import urlencode

import pytest
from fastapi.testclient import TestClient

from prefect_triage.core.server.ingest import create_app

SECRET = "It's a Secret to Everybody"
JOB = {
    "action": "completed",
    "repository": {"full_name": "shop/cart"},
    "workflow_job": {
        "id": 1,
        "run_attempt": 1,
        "name": "test",
        "workflow_name": "CI",
        "status": "completed",
        "conclusion": "failure",
        "head_branch": "main",
        "head_sha": "0123456789abcdef",
        "completed_at": "2026-03-02T12:00:00Z",
        "steps": [{"name": "Check out", "conclusion": "success"}, {"name": "Run a+b", "conclusion": "failure"}],
    },
}


def signed(body, secret=SECRET, delivery="one"):
    signature = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return {"content": body, "headers": {"X-Hub-Signature-256": f"sha256={signature}", "X-GitHub-Delivery": delivery}}


@pytest.mark.parametrize("encode", [json.dumps, lambda job: urlencode({"payload": json.dumps(job)})])
def test_a_signed_post_needs_no_token_and_is_stored_once(source, encode):
    it, body = source("github", secret=SECRET), encode(JOB).encode()
    client = TestClient(create_app(it.project))
    replies = [client.post("/ingest/it", **signed(body, delivery=id)).json() for id in ("one", "one", "two")]
    assert [(reply["accepted"], reply["duplicates"]) for reply in replies] == [(1, 0), (0, 1), (0, 1)]
    assert it.texts == ["job test of shop/cart on main (0123456): failure at step Run a+b"]


@pytest.mark.parametrize(("secret", "used"), [(SECRET, "guess"), (None, ""), ("${EMPTY}", ""), ("${NOT_SET}", "")])
def test_any_other_signature_is_refused(source, monkeypatch, secret, used):
    monkeypatch.setenv("EMPTY", "")
    it = source("github", secret=secret)
    client = TestClient(create_app(it.project))
    assert client.post("/ingest/it", **signed(json.dumps(JOB).encode(), used)).status_code == 401
    assert client.post("/ingest/it", json=JOB).status_code == 401
    assert it.events == []


def test_only_ends_count_and_a_second_attempt_is_another(source):
    it = source("github")
    payloads = [
        JOB | {"workflow_job": JOB["workflow_job"] | change}
        for change in ({}, {"run_attempt": 2}, {"status": "queued"})
    ]
    receipt = it.post([*payloads, {"zen": "Keep it logically awesome."}, {"hello": 1}])
    assert (receipt.accepted, receipt.errors) == (2, ["line 5: not a GitHub webhook"])


def test_real_payloads(source, cases):
    it = source("github")
    for path in (cases / "wire" / "github").iterdir():
        it.load(path)
    expected = {("deployment_status", "success"): 1, ("workflow_run", "success"): 1, ("workflow_job", "failure"): 1}
    assert it.count("event", "status") == expected
    assert all("/" in event.labels["repository"] for event in it.events)
