"""Imported once by the fork server: the work that every run would otherwise repeat.

Nothing here may start a thread, or open a connection or a database, since each run inherits what it leaves.
"""

import gc
import importlib
import pkgutil
from contextlib import suppress

LIBRARIES = ("prefect.cli", "prefect.main", "prefect.flow_engine")
FOLDERS = ("flows", "tasks", "blocks", "core")


def preload() -> None:
    root = str(__package__).partition(".")[0]
    for name in LIBRARIES:
        importlib.import_module(name)
    for folder in FOLDERS:
        package = importlib.import_module(f"{root}.{folder}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            with suppress(Exception):
                importlib.import_module(module.name)
    gc.collect()
    gc.freeze()  # a collection in a run would otherwise touch, and so copy, every inherited page


preload()
