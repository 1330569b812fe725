"""What Prefect registers. Every server and worker beside this package imports it, so it stays light."""

from ..blocks.catalog import TriageCatalog
from ..blocks.database import TriageDatabase
from ..blocks.mcp import McpServer
from ..blocks.provider import ModelProvider
from .worker.triage_worker import TriageWorker

__all__ = ["McpServer", "ModelProvider", "TriageCatalog", "TriageDatabase", "TriageWorker"]
