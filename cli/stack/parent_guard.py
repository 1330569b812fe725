"""Runs a module, and ends it and everything that it started when standard input closes.

Use it as `python -m prefect_triage.cli.stack.parent_guard MODULE ARGS`. `up` holds the other end of that pipe, so even
kill -9 of `up` leaves nothing running.
"""

import os
import runpy
import signal
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

GRACE_SECONDS = 8


def descendants(pid: int) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def kill_all(processes: Iterable[psutil.Process], group: int) -> None:
    """Kills the process group, which includes orphans, and also `processes`, which may have left that group."""
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(group, signal.SIGTERM)
        else:
            os.killpg(group, signal.SIGKILL)


def _guard(lifeline: int, orphaned: threading.Event) -> None:
    os.read(lifeline, 1)
    orphaned.set()
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    kill_all(descendants(os.getpid()), os.getpid())


def main() -> None:
    lifeline, orphaned = os.dup(0), threading.Event()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.umask(0o077)
    # A shell starts background jobs with SIGINT ignored, and a Prefect worker stops by sending itself one.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_guard, args=(lifeline, orphaned), daemon=True).start()
    sys.argv.pop(0)
    try:
        with suppress(KeyboardInterrupt):
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    finally:
        if orphaned.is_set():
            kill_all(descendants(os.getpid()), os.getpid())


if __name__ == "__main__":
    main()
