"""The Prefect server that `up` starts: Prefect's own app, for this machine's own pages only."""

import os
import secrets
import sys
from typing import TYPE_CHECKING

import psutil

from .connection import NO_ANALYTICS, LocalServer, recorded_server, server_folder
from .processes import Child, choose_port

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Message, Receive, Scope, Send

DEFAULT_PORT = 4200
# The UI renders Markdown with remote images, and loads logos from other hosts. This keeps its requests here.
CONTENT_POLICY = b"default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'"


def new_server(port: int | None) -> LocalServer:
    """Keeps the last one's password and, if it is free, its port, so that links and sign-ins outlive a restart."""
    last = recorded_server()
    server = LocalServer(
        port=choose_port(port, default=last.port if last else DEFAULT_PORT, option="--ui-port"),
        password=last.password if last else f"triage:{secrets.token_urlsafe(18)}",
        owner_pid=os.getpid(),
        owner_started=psutil.Process().create_time(),
    )
    server.record()
    return server


def server_child(server: LocalServer) -> Child:
    """It has a home of its own, so no setting or database of another Prefect server on this machine applies."""
    folder = server_folder()
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    env |= NO_ANALYTICS | {
        "PREFECT_HOME": str(folder),
        "PREFECT_API_URL": server.api,
        "PREFECT_API_AUTH_STRING": server.password,
        "PREFECT_SERVER_API_AUTH_STRING": server.password,
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": server.ui,
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }
    return Child("server", [__name__, str(server.port)], env=env, folder=folder)


def own_pages_only(app: "ASGIApp") -> "ASGIApp":
    """Refuses other sites' pages, on WebSockets too, which CORS does not cover; and names that merely resolve here."""

    async def guarded(scope: "Scope", receive: "Receive", send: "Send") -> None:
        async def send_with_policy(message: "Message") -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), (b"content-security-policy", CONTENT_POLICY)]
            await send(message)

        if scope["type"] == "lifespan" or _is_own(dict(scope["headers"])):
            await app(scope, receive, send_with_policy)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await send({"type": "http.response.start", "status": 403})
            await send({"type": "http.response.body", "body": b"This server answers only its own pages.\n"})

    return guarded


def _is_own(headers: dict[bytes, bytes]) -> bool:
    host = headers.get(b"host", b"")
    origin = headers.get(b"origin", b"http://" + host)
    return host.partition(b":")[0] in (b"127.0.0.1", b"localhost") and origin == b"http://" + host


def serve(port: int) -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    app = own_pages_only(create_app(final=True))
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning", timeout_graceful_shutdown=2)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
