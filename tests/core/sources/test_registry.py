import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from prefect_triage.catalog.errors import UsageError
from prefect_triage.core.sources import registry
from prefect_triage.core.sources.connector import Traits

TUTORIAL = Path(__file__).parents[3] / "docs" / "writing-a-connector.md"
RELEASED = Path(__file__).with_name("backups_0_1_0.txt")
"""The connector exactly as the manual of release 0.1.0 prints it. Never edit it."""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a package with one connector on the path."""

    def package(module, code, entry):
        (tmp_path / f"{module}.py").write_text(code)
        (info := tmp_path / f"{module}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {module}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[{registry.ENTRY_POINT_GROUP}]\n{entry}\n")
        sys.modules.pop(module, None)
        monkeypatch.syspath_prepend(tmp_path)
        registry._installed.cache_clear()

    yield package
    registry._installed.cache_clear()


@pytest.mark.parametrize("manual", ["current", "0.1.0"])
def test_the_tutorials_connector_works(install, cli, source, tmp_path, manual):
    page = TUTORIAL.read_text()
    name, target = re.search(r'^(\w+) = "(\w+:\w+)"$', page, re.M).groups()
    code = re.search(r"```python\n(.*?)```", page, re.S)[1] if manual == "current" else RELEASED.read_text()
    install(target.partition(":")[0], code, f"{name} = {target}")
    assert (
        cli("init", "--source", name, "--catalog", "new.yaml").code == cli("check", "--catalog", "new.yaml").code == 0
    )

    (tmp_path / "backups").mkdir()
    (tmp_path / "backups" / "orders.dump").write_bytes(b"x" * 2000)
    (tmp_path / "backups" / "users.dump").touch()
    it = source(name, folder="backups")
    assert it.pull() is it.pull() is None
    assert it.count("database", "status") == {("orders", "ok"): 1, ("users", "failed"): 1}


@pytest.mark.parametrize("trait", [field.name for field in fields(Traits)])
def test_the_tutorial_lists_the_connectors_that_have_each_trait(trait):
    listed = re.search(rf"^\| `{trait}` \|.*\|(.*)\|$", TUTORIAL.read_text(), re.M)[1]
    having = {name for name in registry.BUILT_IN if getattr(registry.CONFIGS[name].traits, trait)}
    assert set(re.findall(r"\w+", listed)) == having


def test_a_connector_that_cannot_be_imported_is_named(install):
    install("broken_connector", "import not_there", "broken = broken_connector:Broken")
    with pytest.raises(UsageError, match=r"'broken'.*not_there"):
        registry.CONFIGS["broken"]


def test_loading_every_config_stays_light():
    code = "import sys; from prefect_triage.core.sources.registry import CONFIGS; dict(CONFIGS); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"prefect", "httpx", "psycopg", "numpy", "sqlalchemy"} & set(loaded)
