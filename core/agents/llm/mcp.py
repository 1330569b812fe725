"""Connects to an MCP server and gives an agent the tools that it may use. Only a run with a server imports this."""

import asyncio
import json
import logging
import re
import tempfile
from collections.abc import AsyncGenerator, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any, TextIO

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from pydantic_ai.tools import ToolDefinition

from ....catalog.errors import TriageError, UsageError, unknown
from .connections import McpConnection
from .http import first_cause, http_client, require_header_text, require_http
from .scrubber import Scrubber
from .tools import AgentTool, Correction

PAUSES = (0.5, 2.0)
"""Seconds before each further attempt to connect."""
CONNECT_SECONDS = 30
CALL_SECONDS = 60
MOST_WAIT = 30
LONGEST_RESULT = 8000
LONGEST_DESCRIPTION = 1000
MOST_PAGES = 20
MOST_TOOLS = 100
_MODEL_MISTAKES = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)

# The SDK logs a traceback, with whatever the server sent, for faults that a run reports in its reason.
for _name in ("mcp", "client"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


def _text_of(result: types.CallToolResult) -> str:
    pieces: list[str] = []
    for block in result.content:
        inner = block.resource if isinstance(block, types.EmbeddedResource) else block
        has_text = isinstance(inner, types.TextContent | types.TextResourceContents)
        pieces.append(inner.text if has_text else f"[{block.type} left out]")
    if not pieces and result.structured_content is not None:
        pieces.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(pieces)


class McpSession:
    def __init__(self, server: McpConnection, scrubber: Scrubber) -> None:
        self.server, self._scrubber = server, scrubber
        self.allowed: list[types.Tool] = []
        self.left_out: list[str] = []
        self.fault: str | None = None
        """Why the latest call got no answer, if it got none."""
        self._refusal: httpx2.Response | None = None
        self._client: Client

    def tools(self, taken: Collection[str]) -> list[AgentTool]:
        """Returns the allowed tools. One is renamed if its name is taken, or is not one that providers accept."""
        tools: dict[str, AgentTool] = {}
        for tool in self.allowed:
            spellings = (tool.name, f"{self.server.name}_{tool.name}", f"{len(taken) + len(tools)}_{tool.name}")
            names = [re.sub(r"[^A-Za-z0-9_-]", "_", spelling)[:64] for spelling in spellings]
            name = next(name for name in names if name not in taken and name not in tools)
            definition = ToolDefinition(
                name=name,
                description=self._scrubber.text(tool.description or "", LONGEST_DESCRIPTION),
                parameters_json_schema=tool.input_schema,
                strict=False,
            )
            tools[name] = AgentTool(definition, partial(self._call, tool.name))
        return list(tools.values())

    async def _call(self, name: str, arguments: dict[str, Any]) -> str:
        """Calls a tool once. A failed call is never retried, since an allowed tool may change something."""
        self._refusal = None
        try:
            async with asyncio.timeout(CALL_SECONDS):
                result = await self._client.call_tool(name, arguments)
        except Exception as error:
            if isinstance(error, MCPError) and error.code in _MODEL_MISTAKES:
                raise Correction(self._scrubber.line(error.message, 1000)) from None
            self.fault = f"MCP server {self.server.name} failed on {name}: {self._explain(error)}"
            raise Correction(self.fault) from None
        self.fault = None
        text = self._scrubber.result(_text_of(result), LONGEST_RESULT)
        if result.is_error:
            raise Correction(text)
        return text + "\nNarrow the call to see the rest." if len(text) > LONGEST_RESULT else text or "(empty)"

    def _explain(self, error: Exception) -> str:
        if self._refusal is not None:
            return f"it answered HTTP {self._refusal.status_code}"
        return "it timed out" if isinstance(error, TimeoutError) else self._scrubber.line(first_cause(error))

    async def _note_refusal(self, response: httpx2.Response) -> None:
        """Remembers an HTTP error response, because the SDK reports every status as the same error."""
        if response.request.method == "POST":
            self._refusal = None if response.is_success else response

    async def _open(self, stack: AsyncExitStack, stderr: TextIO) -> None:
        server = self.server
        if server.command:
            program, *arguments = server.command
            folder = server.folder if server.folder and server.folder.is_dir() else None
            parameters = StdioServerParameters(command=program, args=arguments, env=dict(server.env), cwd=folder)
            transport = stdio_client(parameters, stderr)
        else:
            http = await stack.enter_async_context(http_client(CALL_SECONDS, headers=server.headers))
            http.event_hooks["response"].append(self._note_refusal)
            transport = streamable_http_client(server.url or "", http_client=http, keep_open_on_network_error=True)
        self._client = await stack.enter_async_context(Client(transport, cache=None, validate_tool_results=False))
        tools: list[types.Tool] = []
        cursor = None
        for _ in range(MOST_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                break
        self._choose({tool.name: tool for tool in tools})

    def _choose(self, tools: dict[str, types.Tool]) -> None:
        wanted = self.server.tools
        if wanted is None:
            wanted = [name for name, tool in tools.items() if tool.annotations and tool.annotations.read_only_hint]
        for name in wanted:
            if name not in tools:
                raise UsageError(unknown("tool", name, tools))
        if len(wanted) > MOST_TOOLS:
            raise UsageError(f"it offers more than {MOST_TOOLS} tools; list those to use in `tools`")
        self.allowed = [tool for name, tool in tools.items() if name in wanted]
        self.left_out = [name for name in tools if name not in wanted]

    async def hold(self, ready: "asyncio.Future[None]", done: asyncio.Event) -> None:
        """Keeps the connection open until `done`. It needs its own task, since a failing transport cancels its task."""
        for pause in (*PAUSES, None):
            self._refusal = None
            # The program's errors go to a file, so that they reach no log without being masked.
            with tempfile.TemporaryFile("w+", errors="replace") as stderr:
                try:
                    async with asyncio.timeout(CONNECT_SECONDS) as limit, AsyncExitStack() as stack:
                        await self._open(stack, stderr)
                        limit.reschedule(None)
                        ready.set_result(None)
                        await done.wait()
                    return
                except Exception as error:
                    if ready.done():
                        return
                    stderr.seek(0)
                    last_words = "".join(stderr.read(2**20).strip().splitlines()[-1:])
                    problem = self._explain(error) + (f" ({self._scrubber.line(last_words)})" if last_words else "")
                    wait = self._wait_after(error, pause)
            if wait is None:
                ready.set_exception(TriageError(f"MCP server {self.server.name} cannot be used: {problem}"))
                return
            await asyncio.sleep(wait)

    def _wait_after(self, error: Exception, pause: float | None) -> float | None:
        """Returns the seconds to wait before connecting again, or None if another attempt is of no use."""
        lasting = (UsageError, FileNotFoundError, PermissionError)
        if pause is None or BaseExceptionGroup("", [error]).subgroup(lasting):
            return None
        if self._refusal is None:
            return pause
        asked = self._refusal.headers.get("retry-after", "")
        wait = max(pause, float(asked) if asked.isdecimal() else 0)
        passing = self._refusal.status_code in (408, 429) or self._refusal.is_server_error
        return wait if passing and wait <= MOST_WAIT else None


@asynccontextmanager
async def open_session(server: McpConnection, scrubber: Scrubber) -> AsyncGenerator[McpSession]:
    """Raises TriageError when the server cannot be used."""
    if not server.command:
        require_http(server.url or "", f"the url of MCP server {server.name}")
    for name, value in server.headers.items():
        require_header_text(value, f"the header {name} of MCP server {server.name}")
    session, done = McpSession(server, scrubber), asyncio.Event()
    ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    holder = asyncio.create_task(session.hold(ready, done))
    try:
        await asyncio.wait([ready, holder], return_when=asyncio.FIRST_COMPLETED)
        (ready if ready.done() else holder).result()
        yield session
    finally:
        done.set()
        if not ready.done():
            holder.cancel()
        await asyncio.wait([holder])
