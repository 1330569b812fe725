"""The `mcp` command, which lets an assistant query a project."""

from ..options import COMMON, Common, parse_time


def mcp(*, common: Common = COMMON) -> None:
    """Serve the tools and findings to an assistant, over MCP on standard input and output.

    Without a catalog it serves `why` alone.
    """
    project = common.open_if_any()
    from ...core.server.mcp import build_server
    from ..prefect_api.connection import prefer_local_server

    prefer_local_server()
    build_server(project, parse_time).run("stdio")
