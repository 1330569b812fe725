"""Watches the files of a SQLite database: whether they are still in place, and whether their disk has room."""

import os
import shutil
from pathlib import Path

from ...catalog.errors import TriageError

RESERVE = 64 * 2**20
"""New events never take the last of the disk. Deleting old ones needs room too, and so does telling people."""
LOG, LOG_INDEX = "-wal", "-shm"
"""SQLite keeps two more files beside a database, with these endings."""


class NoRoomError(TriageError):
    """New events are refused because the disk is nearly full. The database still works, so a tick goes on."""


def file_id(path: str) -> tuple[int, int] | None:
    """Tells a file from another that later takes its name. It is None if there is no such file."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino


def is_short_of_room(path: str) -> bool:
    """Says whether the disk that holds this file is down to its reserve, which on a tiny disk is a quarter of it."""
    usage = shutil.disk_usage(os.path.dirname(path))
    return usage.free < min(RESERVE, usage.total // 4)


def create_file(path: Path) -> None:
    """Makes an empty database file, and removes the log that a deleted one may have left under the same name."""
    leftovers = [file for ending in (LOG, LOG_INDEX) if (file := Path(f"{path}{ending}")).exists()]
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        path.touch(mode=0o600, exist_ok=False)  # SQLite gives its other files the same mode
    except FileExistsError:
        return  # another process was quicker
    for file in leftovers:
        file.unlink(missing_ok=True)
