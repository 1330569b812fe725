"""The catalog's JSON Schema, for completion in editors."""

from typing import Any

from pydantic.json_schema import models_json_schema

from .load import Connectors
from .schema import Catalog

# YAML spellings that the loader takes beside the canonical one.
_ALSO_ONE_VALUE = {"summary_by", "group_by", "mcp_servers", "notify", "tools", "failure_values", "ok_values"}
_ANY_SCALAR = {"value", "const", "replace"}


def catalog_schema(connectors: Connectors) -> dict[str, Any]:
    models = [Catalog, *connectors.values()]
    references, document = models_json_schema([(model, "validation") for model in models])
    definitions: dict[str, Any] = document["$defs"]
    source = definitions["Source"]
    source["properties"]["connector"]["enum"] = sorted(connectors)
    source["properties"]["config"] = {"type": "object", "description": source["properties"]["config"]["description"]}
    source["allOf"] = [
        {
            "if": {"properties": {"connector": {"const": name}}},
            "then": {"properties": {"config": references[config, "validation"]}},
        }
        for name, config in sorted(connectors.items())
    ]
    root = definitions.pop("Catalog")
    del root["properties"]["folder"], root["required"]
    root["properties"]["retention"] = {"anyOf": [root["properties"]["retention"], {"type": "string"}]}
    for definition in (root, *definitions.values()):
        for key, schema in definition.get("properties", {}).items():
            if key in _ANY_SCALAR or key in _ALSO_ONE_VALUE:
                scalar = {"type": ["string", "number", "boolean"] if key in _ANY_SCALAR else "string"}
                definition["properties"][key] = {
                    "anyOf": [schema, scalar],
                    "description": schema.get("description", ""),
                }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}
