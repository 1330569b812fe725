"""Measures `why --log` on logs of 100 MB, whose cause stands in the middle or at the end."""

import base64
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

SIZE = 100_000_000
CAUSE = "psycopg.OperationalError: connection to server at db.internal:5432 failed: Connection refused"


def progress(rng: random.Random) -> str:
    return f"2026-03-03T10:{rng.randrange(60):02}:00Z INFO loaded batch {rng.getrandbits(64):x} in {rng.random():.3f}s"


def tolerated_errors(rng: random.Random) -> str:
    return f"ERROR row {rng.randrange(10**9)} has no region, so it is left out" if rng.random() < 0.2 else progress(rng)


def all_different(rng: random.Random) -> str:
    return f"INFO object {base64.b64encode(rng.randbytes(45)).decode()} is not cached"


def measure(line: Callable[[random.Random], str], share_before: float, path: Path) -> str:
    rng = random.Random(1)
    with path.open("w") as log:
        for size, ending in ((SIZE * share_before, CAUSE), (SIZE, "exit status 1")):
            while log.tell() < size:
                log.write("".join(f"{line(rng)}\n" for _ in range(1000)))
            log.write(f"{ending}\n")
    command = [sys.executable, "-m", "prefect_triage.cli", "why", "--log", str(path), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        _, _, usage = os.wait4(child.pid, 0)
        quote = json.load(child.stdout)["cause"]["quote"]
    found = "found" if quote == CAUSE else f"missed ({quote})"
    return f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB, cause {found}"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for line, share_before in ((progress, 0.5), (tolerated_errors, 1.0), (all_different, 0.5)):
            print(f"{line.__name__}: {measure(line, share_before, Path(folder, 'job.log'))}", flush=True)


if __name__ == "__main__":
    main()
