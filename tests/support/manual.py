"""The manual's code blocks, and a way to follow a guide as its reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks_of(page):
    """(language, text) of each fenced block."""
    return BLOCK.findall(page.read_text())


def shell(script, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "COLUMNS": "100"}
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout


def follow(page, folder):
    """Saves each catalog and runs each script. Yields what a `text` block shows, and what was really printed."""
    printed = None
    for language, text in blocks_of(page):
        if language == "yaml":
            (folder / "catalog.yaml").write_text(text)
        elif language == "sh":
            printed = shell(text, folder)
        elif language == "text":
            yield text, printed
