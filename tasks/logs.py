"""The log that shows on a flow run's page."""

import logging
from typing import Any

from prefect.context import FlowRunContext
from prefect.logging import get_logger, get_run_logger


def run_logger() -> "logging.Logger | logging.LoggerAdapter[Any]":
    """A hook of a cancelled or crashed flow run has no run context, and gets the worker's log."""
    return get_run_logger() if FlowRunContext.get() else get_logger("triage")
