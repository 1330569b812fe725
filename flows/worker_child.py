"""What a forked run does: takes on the run's environment, then enters Prefect's engine as a new process would."""

import os
import signal
from uuid import UUID

from prefect.context import refresh_global_settings_context
from prefect.flow_engine import _run_flow_from_runtime_entrypoint  # pyright: ignore[reportPrivateUsage]
from prefect.logging.configuration import setup_logging


def run_flow_run(entrypoint: str, env: dict[str, str], working_dir: str) -> None:
    # Ctrl-C reaches the terminal's whole process group. The worker ends its runs itself, with SIGTERM.
    signal.signal(signal.SIGINT, lambda *_: None)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(working_dir)
    refresh_global_settings_context()
    setup_logging()
    _run_flow_from_runtime_entrypoint(UUID(env["PREFECT__FLOW_RUN_ID"]), entrypoint)
