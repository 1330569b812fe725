"""No import circles, and the names that connectors in other packages import."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(("prefect_triage", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__"): path
    for folder in ("cli", "flows", "tasks", "blocks", "core", "catalog")
    for path in (ROOT / folder).rglob("*.py")
}
PUBLIC_NAMES = {
    "catalog.errors": "TriageError UsageError Mistake CatalogError InputError LimitError SourceError StoreError "
    "nearest unknown",
    "catalog.references": "ENV_REFERENCE BlockReference Confidential Reference Secret Resolver expand_environment "
    "resolver",
    "catalog.sources": "FINDINGS FINDING_LABELS WHOLE_SOURCE Label SourceConfig Source",
    "core.sources.connector": "Record Entry TIME TEXT ID LABELS FILE Traits Connector Pull Page PulledConnector "
    "connector_of",
    "core.sources.remote": "Remote",
}


def modules_imported_by(path):
    """Counts imports inside functions and under TYPE_CHECKING too."""
    package = ".".join(("prefect_triage", *path.relative_to(ROOT).parts[:-1]))
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (name if (name := f"{base}.{alias.name}") in MODULES else base for alias in node.names)


def test_there_is_no_import_circle():
    graph = {name: MODULES.keys() & modules_imported_by(path) for name, path in MODULES.items()}
    assert "prefect_triage.core.sources.http_api" in graph["prefect_triage.core.sources.remote"]
    TopologicalSorter(graph).prepare()  # Its CycleError names the modules of a circle.


@pytest.mark.parametrize("module", PUBLIC_NAMES)
def test_public_names_are_defined_where_the_manual_says(module):
    defined = set()
    for node in ast.parse(MODULES[f"prefect_triage.{module}"].read_text()).body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            defined.add(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names = (name for name in ast.walk(node) if isinstance(name, ast.Name))
            defined |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    assert {name for name in defined if not name.startswith("_")} == set(PUBLIC_NAMES[module].split())
