"""The blocks and the worker that Prefect registers. Every Prefect process imports this, so it must load quickly."""

from ..blocks.catalog import TriageCatalog
from ..blocks.database import TriageDatabase
from ..blocks.mcp import McpServer
from ..blocks.provider import ModelProvider
from .worker.triage_worker import TriageWorker

__all__ = ["McpServer", "ModelProvider", "TriageCatalog", "TriageDatabase", "TriageWorker"]
