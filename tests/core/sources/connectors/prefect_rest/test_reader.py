import httpx
import pytest

from prefect_triage.catalog.errors import SourceError
from prefect_triage.core.sources.connectors.prefect_rest.reader import PrefectReader


def reader_of(*responses):
    replies = iter(responses)
    transport = httpx.MockTransport(lambda request: next(replies))
    return PrefectReader(httpx.Client(base_url="http://ann:hunter2@prefect/api", transport=transport), "")


def test_messages_are_masked_as_they_come_in():
    row = {"id": "1", "tags": None, "state": {"type": "FAILED", "message": "postgres://app:hunter2@db/x refused"}}
    (run,) = reader_of(httpx.Response(200, json=[row])).flow_runs({}, 5)
    assert run.has_failed and "hunter2" not in run.state.message and "@db" in run.state.message


@pytest.mark.parametrize(
    ("response", "words"),
    [
        (httpx.Response(401), "PREFECT_API_AUTH_STRING"),
        (httpx.Response(404), "ends in /api"),
        (httpx.Response(200, text="<html>"), "not answer in JSON"),
        (httpx.Response(200, json={"hello": "world"}), "not a list of FlowRun"),
    ],
)
def test_a_wrong_answer_says_what_to_check(response, words):
    with pytest.raises(SourceError, match=words) as raised:
        reader_of(response).flow_runs({}, 5)
    assert "hunter2" not in str(raised.value)
