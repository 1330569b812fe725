import gzip

import pytest

from prefect_triage.catalog.errors import SourceError
from prefect_triage.core.sources.limits import BODY_BYTES
from support.sources import NOON, scripted_server


def job(number):
    return {"id": number, "at": NOON - number, "name": "export"}


@pytest.mark.parametrize("config", [{"id_field": "id"}, {"event_time_field": "at"}])
@pytest.mark.parametrize("next_path", [None, "paging.next"])
def test_pages_are_followed_and_items_stored_once(source, config, next_path):
    jobs = [job(number) for number in range(5)]

    def answer(path, params, _):
        start = int(params.get("from", 0))
        link = f"{path}?from={start + 2}" if start + 2 < len(jobs) else None
        return (
            200,
            {"data": jobs[start : start + 2], "paging": {"next": link}},
            {"Link": f'<{link}>; rel="next"'} if link else {},
        )

    with scripted_server(answer) as url:
        it = source("http_poll", url=f"{url}/jobs", items="data", next=next_path, **config)
        assert it.pull() is None
        jobs.insert(0, job(9))
        assert it.pull() is None
    assert len(it.events) == 6


def test_a_state_is_sampled_once_a_step(source):
    with scripted_server(lambda *_: {"depth": "17"}) as url:
        it = source("http_poll", "1m", url=url, labels=[{"name": "depth", "type": "number"}])
        for second in (1, 5, 61):
            it.pull(NOON + second)
    assert [(event.at - NOON, event.numbers["depth"]) for event in it.events] == [(1, 17), (61, 17)]


def test_an_outage_is_recorded_and_keeps_the_cursor(source):
    asked, replies = [], [[], (500, b"down for token-of-ours", {}), (429, b"", {"Retry-After": "0"}), []]

    def answer(_, params, headers):
        assert (params["team"], headers["Authorization"]) == ("a", "Bearer token-of-ours")
        asked.append(params["since"][11:16])
        return replies.pop(0)

    with scripted_server(answer) as url:
        it = source("http_poll", url=f"{url}?team=a", bearer_token="token-of-ours", since_param="since", id_field="id")
        assert it.pull(NOON) is None
        assert it.pull(NOON + 600) == it.state.error == f"{url} answers 500: down for [masked]"
        assert (it.state.last_ok, it.state.error_since) == (NOON, NOON + 600)
        assert it.pull(NOON + 1200) is it.state.error is None
    assert asked == ["12:00", "11:55", "11:55", "11:55"]


def test_credentials_never_follow_a_link_or_redirect_elsewhere(source):
    reached = []
    with scripted_server(lambda *request: reached.append(request)) as other:
        for reply in [(302, b"", {"Location": other}), (200, [job(1)], {"Link": f'<{other}>; rel="next"'})]:
            with scripted_server(lambda *_, reply=reply: reply) as url:
                assert source("http_poll", url=url, headers={"X-Key": "secret"}).pull()
    assert reached == []


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (lambda: (200, b"<html>Sign in</html>", {}), "not JSON"),
        (lambda: {"rows": []}, "it has no data; check `items`"),
        (lambda: (200, gzip.compress(b" " * (BODY_BYTES + 1), 1), {"Content-Encoding": "gzip"}), "over the limit"),
        (lambda: (200, b'{"data": [', {"Content-Length": 99}), "cannot reach"),
        (lambda: (200, b"", {}), "empty"),
    ],
)
def test_a_reply_that_cannot_be_read_never_looks_quiet(source, reply, why):
    with scripted_server(lambda *_: reply()) as url:
        it = source("http_poll", url=url, items="data")
        assert why in it.pull()
        with pytest.raises(SourceError, match=why):
            it.probe()


def test_a_probe_stores_nothing(source):
    with scripted_server(lambda *_: [job(1), job(2)]) as url:
        it = source("http_poll", url=url)
        assert "2 events" in it.probe()
    assert (it.events, it.state.cursor) == ([], None)


def test_a_variable_that_is_not_set_is_the_sources_error(source):
    assert "${JOBS_URL}, which is not set" in source("http_poll", url="${JOBS_URL}").pull()
