"""What an earlier release's `deploy` left on a Prefect server keeps working without a new deploy.

`released/0.1.0.json` was read from a real server after that release's `deploy`. Only its host and paths were changed.
"""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from prefect.flows import load_flow_from_entrypoint

from prefect_triage.blocks import publish
from support.stores import open_database

DEPLOYED = json.loads((Path(__file__).with_name("released") / "0.1.0.json").read_text())


@pytest.mark.parametrize("deployment", DEPLOYED["deployments"], ids=lambda deployment: deployment["name"])
def test_its_entrypoint_loads_and_takes_its_parameters(deployment):
    flow, schema = load_flow_from_entrypoint(deployment["entrypoint"]), deployment["parameter_openapi_schema"]
    assert set(flow.parameters.properties) >= set(schema["properties"])
    assert set(flow.parameters.required) <= set(schema["required"])
    given = deployment["parameters"] | {"run": "r12", "attempt": 2}
    assert flow.validate_parameters(given).items() >= given.items()


def test_its_catalog_block_opens_the_project(monkeypatch, tmp_path):
    block, file = DEPLOYED["block"], str(tmp_path / "released.db")
    store_id = open_database(file, "released").id
    document = SimpleNamespace(data=block["data"] | {"sqlite_file": file, "store_id": store_id})
    monkeypatch.setattr(publish, "find_document", {f"{block['type']}/{block['name']}": document}.get)
    project = publish.open_published("released")
    assert (project.db.id, project.catalog.trigger("watch").step) == (store_id, 60)
    assert [agent.name for agent in project.catalog.handoff_targets()] == ["rca"]
