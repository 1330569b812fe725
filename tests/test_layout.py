"""The import directions of docs/architecture.md, and what must stay out of the quick paths."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CORE = "server report rules agents diagnose evidence detect sources store text model settings"
TOP_DOWN = ["cli", "flows", "tasks", "blocks", *(f"core.{folder}" for folder in CORE.split()), "catalog"]
MAY_IMPORT = {layer: set(TOP_DOWN[index:]) for index, layer in enumerate(TOP_DOWN)}
SOURCES = [
    path for folder in ("cli", "flows", "tasks", "blocks", "core", "catalog") for path in (ROOT / folder).rglob("*.py")
]


def layer_of(module):
    parts = module.removeprefix("prefect_triage.").split(".")
    return ".".join(parts[: 2 if parts[0] == "core" else 1])


def imports_of(path):
    package = ".".join(("prefect_triage", *path.relative_to(ROOT).parts[:-1]))
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def test_imports_point_down():
    upward = [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in SOURCES
        for name in imports_of(path)
        if name.startswith("prefect_triage.")
        and layer_of(name) not in MAY_IMPORT[layer_of(".".join(path.relative_to(ROOT).with_suffix("").parts))]
    ]
    assert upward == []


def test_only_its_connector_brings_prefect_into_core():
    users = {
        path.relative_to(ROOT).parts[:3]
        for path in SOURCES
        if path.relative_to(ROOT).parts[0] in ("core", "catalog")
        and any(name.partition(".")[0] == "prefect" for name in imports_of(path))
    }
    assert users == {("core", "sources", "connectors")}


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        (
            [f"cli.commands.{name}" for name in ("queries", "runs", "findings", "show", "check", "replay", "serve")],
            "prefect",
        ),
        (["cli.commands.queries", "core.rules.project"], "sqlmodel"),
        (["flows.triage", "flows.root_cause"], "pydantic_ai"),
    ],
)
def test_heavy_imports_are_lazy(modules, unwanted):
    script = "".join(f"import prefect_triage.{name}\n" for name in modules) + "import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert unwanted not in loaded
