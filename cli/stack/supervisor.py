"""Keeps the processes that `up` starts alive while it runs, and stops them when it ends."""

import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from ...catalog.errors import TriageError, UsageError
from ..output import warn
from . import parent_guard

POLL_SECONDS = 0.2
LONGEST_PAUSE_SECONDS = 60
MOST_LOG_BYTES = 10_000_000


@dataclass
class Child:
    name: str
    module: Sequence[str]
    """A module and its arguments, as after `python -m`."""
    env: Mapping[str, str] | None = None
    folder: Path | None = None
    process: subprocess.Popen[bytes] | None = None
    family: list[psutil.Process] = field(default_factory=list[psutil.Process])
    started: float = 0
    pause: float = 0
    restart_at: float = 0
    log: Path = field(init=False)

    def last_lines(self) -> str:
        return "\n".join([f"{self.log} ends:", *self.log.read_text(errors="replace").splitlines()[-8:]])

    def start(self) -> None:
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", parent_guard.__name__, *self.module],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=self.env,
                cwd=self.folder,
                start_new_session=True,  # Ctrl-C reaches only `up`, which stops them in order
            )
        self.started = time.monotonic()

    def stop(self) -> None:
        if (process := self.process) is None:
            return
        if process.poll() is None:
            self.family = parent_guard.descendants(process.pid)
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(parent_guard.GRACE_SECONDS)
        parent_guard.kill_all(self.family, process.pid)
        process.communicate()
        self.process = None


class Supervisor:
    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.children: list[Child] = []
        self._next_sweep = 0.0

    def start(self, child: Child) -> Child:
        child.log = self.logs / f"{child.name}.log"
        child.log.touch(mode=0o600)
        self.children.append(child)
        child.start()
        return child

    def wait_until(self, ready: Callable[[], object], what: str, timeout: float) -> None:
        """Waits for a part to start. A child that ends during this wait is an error, and is not restarted."""
        deadline = time.monotonic() + timeout
        while not ready():
            for child in self.children:
                if child.process and child.process.poll() is not None:
                    raise TriageError(f"the {child.name} did not start. {child.last_lines()}")
            if time.monotonic() > deadline:
                raise TriageError(f"{what} was not ready after {timeout:.0f}s; see the logs in {self.logs}")
            time.sleep(POLL_SECONDS)

    def keep_alive(self, seconds: float) -> None:
        """For this many seconds, restarts any child that ends, with longer pauses if it keeps ending."""
        deadline = time.monotonic() + seconds
        while (now := time.monotonic()) < deadline:
            for child in self.children:
                self._revive(child, now)
            if now >= self._next_sweep:
                self._sweep()
                self._next_sweep = now + 2
            time.sleep(POLL_SECONDS)

    def _revive(self, child: Child, now: float) -> None:
        if child.process and (code := child.process.poll()) is not None:
            child.stop()
            was_steady = now - child.started > LONGEST_PAUSE_SECONDS
            child.pause = 1 if was_steady else min(max(1, child.pause * 2), LONGEST_PAUSE_SECONDS)
            child.restart_at = now + child.pause
            warn(f"the {child.name} ended with code {code}; starting it again in {child.pause:.0f}s ({child.log})")
        if child.process is None and now >= child.restart_at:
            child.start()

    def _sweep(self) -> None:
        """Notes what each child has started, to end those processes if it dies, and keeps its log short."""
        for child in self.children:
            if child.process:
                child.family = parent_guard.descendants(child.process.pid) or child.family
            with suppress(OSError):  # a full disk is no reason to stop watching
                _shorten(child.log)


def _shorten(log: Path) -> None:
    """Cuts a long log down to its end. It is rewritten in place, since the child holds it open for appending."""
    if log.stat().st_size > MOST_LOG_BYTES:
        log.write_bytes(log.read_bytes()[-MOST_LOG_BYTES // 10 :])


@contextmanager
def supervising(logs: Path) -> Generator[Supervisor]:
    """Stops all children on exit. Ctrl-C, SIGTERM and SIGHUP raise KeyboardInterrupt, but cannot cut the stop short."""
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {number: signal.getsignal(number) for number in numbers}
    for number, handler in before.items():
        if handler != signal.SIG_IGN or number == signal.SIGINT:  # nohup ignores SIGHUP on purpose
            signal.signal(number, signal.default_int_handler)
    logs.mkdir(mode=0o700, parents=True, exist_ok=True)
    supervisor = Supervisor(logs)
    try:
        yield supervisor
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        for child in reversed(supervisor.children):
            child.stop()
        for number, handler in before.items():
            signal.signal(number, handler)


def choose_port(asked: int | None, default: int, option: str, host: str = "127.0.0.1") -> int:
    """Returns the port asked for, which must be free. If none was asked for, returns the default or any free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    problem = None
    for port in (default, 0) if asked is None else (asked,):
        try:
            with socket.create_server((host, port), family=family) as probe:
                return probe.getsockname()[1]
        except (OSError, OverflowError) as error:
            problem = error
    raise UsageError(f"cannot listen on {host}:{asked or default} ({problem}); choose another with {option}")
