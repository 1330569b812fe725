"""A real MCP server with a few tools. Run as a program, it speaks on standard input and output."""

import os
import socket
import threading
from contextlib import contextmanager

import anyio
import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

TOKEN = "open-sesame-please"


def build():
    server = MCPServer("runbooks", log_level=None)
    read_only = server.tool(annotations=ToolAnnotations(read_only_hint=True))

    @read_only
    def runbook(service: str) -> str:
        """The runbook of a service."""
        if service == "missing":
            raise ToolError("there is no such runbook")
        return f"Restart {service} at postgres://app:hunter2hunter2@db/shop, saying {TOKEN}."

    @read_only
    def read() -> str:
        return "page " * 100_000

    @server.tool()
    def restart(service: str) -> str:
        return f"restarted {service}"

    @server.tool()
    def surroundings() -> str:
        return f"pid {os.getpid()} in {os.getcwd()} with {' '.join(os.environ)}"

    @server.tool()
    async def hang() -> str:
        await anyio.sleep(30)
        return "late"

    @server.tool()
    def crash() -> str:
        os._exit(1)

    return server


@contextmanager
def over_http(refusals=()):
    """Yields its URL. A request needs TOKEN. While the list `refusals` holds statuses, each request gets the next."""
    app = build().streamable_http_app()

    async def guarded(scope, receive, send):
        if scope["type"] == "http":
            allowed = (b"authorization", f"Bearer {TOKEN}".encode()) in scope["headers"]
            if refusals or not allowed:
                await send({"type": "http.response.start", "status": refusals.pop(0) if refusals else 401})
                return await send({"type": "http.response.body", "body": b""})
        return await app(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=1, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            server.should_exit = True
            thread.join()


if __name__ == "__main__":
    build().run()
