"""The block that says how to reach an MCP server."""

from typing import Self

from prefect.blocks.core import Block
from prefect.types import SecretDict
from pydantic import Field, SecretStr, model_validator


class McpServer(Block):
    """Further tools for prefect-triage agents. In a catalog: `mcp_servers: [{name: runbooks, block: NAME}]`."""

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
