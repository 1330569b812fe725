import asyncio

import httpx
import pytest
from fastapi import FastAPI, Request, Response

from prefect_triage.cli.stack import server_app


@pytest.mark.parametrize(("busy_for", "status"), [(0, 200), (2, 200), (99, 503)])
def test_a_busy_request_is_repeated_whole_a_bounded_number_of_times(busy_for, status, monkeypatch):
    monkeypatch.setattr(server_app, "MOST_TRIES", 4)
    # As in Prefect: a handler for any exception answers 503.
    app, seen = FastAPI(exception_handlers={Exception: lambda *_: Response(status_code=503)}), []

    @app.post("/write")
    async def write(request: Request):
        seen.append(await request.body())
        if len(seen) <= busy_for:
            raise RuntimeError("database is locked")

    async def parts():
        yield b"one "
        yield b"two"

    async def post():
        transport = httpx.ASGITransport(server_app.retrying_when_busy(app), raise_app_exceptions=False)
        async with httpx.AsyncClient(transport=transport) as client:
            return await client.post("http://127.0.0.1/write", content=parts())

    assert asyncio.run(post()).status_code == status
    assert seen == [b"one two"] * min(busy_for + 1, 4)
