"""The import directions of docs/architecture.md, and what must stay out of the quick paths."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TOP_DOWN = ["cli", "flows", "tasks", "blocks", "core.server", "core.watch", "core.agents", "core.sources", "core.store"]
PURE = ["core.signals", "core.text"]
MAY_IMPORT = {
    **{layer: {*TOP_DOWN[index:], *PURE, "core.settings", "catalog"} for index, layer in enumerate(TOP_DOWN)},
    "core.settings": {"catalog"},
    "core.signals": set(PURE),
    "core.text": {"core.text"},
    "catalog": {"catalog"},
}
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
        (["cli.queries", "cli.runs", "cli.findings", "cli.show", "cli.check", "cli.replay", "cli.serve"], "prefect"),
        (["flows.triage", "flows.root_cause"], "pydantic_ai"),
    ],
)
def test_heavy_imports_are_lazy(modules, unwanted):
    script = "".join(f"import prefect_triage.{name}\n" for name in modules) + "import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert unwanted not in loaded
