"""The ingest endpoint and the MCP server."""
