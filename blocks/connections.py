"""A catalog's providers and MCP servers as connections, whether written out or saved as blocks."""

from pathlib import Path
from typing import TypeVar

from prefect.blocks.core import Block
from pydantic import ValidationError

from ..catalog import agents
from ..catalog.errors import UsageError
from ..catalog.references import Resolver
from ..core.agents.llm.connections import McpConnection, ModelConnection, mcp_connection, model_connection
from .mcp import McpServer
from .provider import ModelProvider
from .references import read_document

B = TypeVar("B", bound=Block)


def connect_model(provider: agents.Provider, model: str, resolve: Resolver) -> ModelConnection:
    if provider.block is None:
        return model_connection(provider, model, resolve)
    block = _load(ModelProvider, provider.block)
    if provider.price:
        block.input_price, block.output_price = provider.price.input, provider.price.output
    return block.connection(model)


def connect_mcp(server: agents.McpServer, resolve: Resolver, folder: Path) -> McpConnection:
    if server.block is None:
        return mcp_connection(server, resolve, folder)
    return _load(McpServer, server.block).connection(server.name, server.tools)


def _load(kind: type[B], name: str) -> B:
    """`name` may start with the block's type."""
    slug = kind.get_block_type_slug()
    reference = f"{slug}/{name.removeprefix(f'{slug}/')}"
    try:
        return kind(**read_document(reference).data)
    except ValidationError as error:  # its own text would quote the block's secrets
        raise UsageError(f"the block {reference} is incomplete: {error.errors()[0]['msg']}") from None
