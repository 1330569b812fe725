"""The block that says how to reach an MCP server."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from prefect.blocks.core import Block
from prefect.types import SecretDict
from pydantic import Field, SecretStr, model_validator

if TYPE_CHECKING:
    from ..core.agents.llm.connections import McpConnection


class McpServer(Block):
    """Further tools for prefect-triage agents. In a catalog: `mcp_servers: [{name: runbooks, block: NAME}]`.

    Example:
        ```python
        from prefect_triage.blocks.mcp import McpServer

        server = McpServer.load("BLOCK_NAME")
        ```
    """

    _block_type_name = "Triage MCP Server"
    _block_type_slug = "triage-mcp-server"

    url: SecretStr | None = Field(default=None, title="URL", description="A streamable HTTP endpoint.")
    command: list[str] | None = Field(default=None, description="A program and its arguments, in place of the URL.")
    headers: SecretDict = Field(
        default_factory=lambda: SecretDict({}), description="HTTP headers, such as Authorization."
    )
    env: SecretDict = Field(
        default_factory=lambda: SecretDict({}), title="Environment", description="Variables for the program."
    )

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.url) == bool(self.command):
            raise ValueError("give either `url` or `command`")
        return self

    def connection(self, name: str, tools: Sequence[str] | None) -> "McpConnection":
        from ..core.agents.llm.connections import McpConnection

        url = self.url.get_secret_value() if self.url else None
        return McpConnection(name, url, self.command or None, _texts(self.headers), tools, _texts(self.env))


def _texts(secrets: SecretDict) -> dict[str, str]:
    return {key: str(value) for key, value in secrets.get_secret_value().items()}
