"""`init` writes a first catalog, from a connector's example or from a sample of events."""

import re
import secrets
import shlex
import time
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import orjson
import yaml
from cyclopts import Parameter

from ...catalog.errors import UsageError, unknown
from ...catalog.json_schema import catalog_schema
from ...catalog.load import default_name, parse_catalog
from ...catalog.schema import Catalog
from ...catalog.sources import FINDINGS
from ...core.sources.connector import TIME, connector_of
from ...core.sources.registry import BUILT_IN, CONFIGS
from ..options import COMMON, Common
from ..output import emit, say

SCHEMA_FILE = "catalog.schema.json"
_WATCH = """
triggers:
  - name: watch
    sources: [{source}]
    condition: {{ every: 10m{summary_by} }}

agents:
  - name: triage
    trigger: watch
    preset: triage
    handoffs: [{{ verdict: investigate, agent: rca }}]
  - name: rca
    preset: rca
"""
_ABOUT_MODELS = """
# The built-in analyst runs these agents, with no key. For a language model:
# model: MODEL_NAME
# providers: [{ name: anthropic, kind: anthropic, api_key: "${ANTHROPIC_API_KEY}" }]
"""


def init(
    *,
    source: str | None = None,
    sample: Annotated[Path | None, Parameter(name="--from", allow_leading_hyphen=True)] = None,
    common: Common = COMMON,
) -> None:
    """Write a working catalog. It never overwrites one.

    Parameters
    ----------
    source
        The connector to start from. Default: prefect, which watches your own flow runs.
    sample
        A file of events, from which the source is worked out.
    """
    path = common.catalog
    if source is not None and sample is not None:
        raise UsageError("give --source or --from, not both")
    body, is_timed = _from_sample(sample) if sample else (_example((source or "prefect").strip().lower()), True)
    # The name picks the database and the deployments, so two folders of the same name must not get the same one.
    name = f"{default_name(path)[-59:].lstrip('-')}-{secrets.token_hex(2)}"
    text = f"# yaml-language-server: $schema={SCHEMA_FILE}\nname: {_flow(name)}\n\n{body}{_ABOUT_MODELS}"
    catalog = parse_catalog(text, path, CONFIGS)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
        if not (schema := path.with_name(SCHEMA_FILE)).exists():
            schema.write_bytes(orjson.dumps(catalog_schema(CONFIGS), option=orjson.OPT_INDENT_2))
    except FileExistsError:
        raise UsageError(f"{path} exists, and is left as it is; name a new file with --catalog") from None
    except OSError as error:
        raise UsageError(f"cannot write {error.filename or path}: {error.strerror}") from None
    if common.json:
        first = catalog.sources[0]
        emit({"catalog": str(path), "name": catalog.name, "source": first.name, "connector": first.connector})
    else:
        _explain(catalog, path, sample, is_timed=is_timed)


def _example(connector: str) -> str:
    if connector in BUILT_IN:
        return files("prefect_triage.catalog").joinpath("examples", f"{connector}.yaml").read_text(encoding="utf-8")
    if connector not in CONFIGS:
        raise UsageError(unknown("connector", connector, CONFIGS))
    return _written(connector, connector, CONFIGS[connector].example)


def _from_sample(path: Path) -> tuple[str, bool]:
    """Gives the catalog's text, and False if the sample is a log in which no time was found."""
    from ...core.sources.infer.proposal import propose
    from ...core.sources.infer.sampling import read_sample

    if str(path) != "-" and not path.exists():
        raise UsageError(f"{path} is not a file")
    sample = read_sample(path)
    name = re.sub(r"[^a-z0-9]+", "_", path.name.lower().partition(".")[0])[:64].strip("_")
    config = propose(sample, time.time()) if CONFIGS[sample.connector].any_format else {}
    is_timed = sample.format not in ("text", "logfmt") or any(TIME in record for record in sample.records)
    return _written(name if name not in ("", FINDINGS) else "events", sample.connector, config), is_timed


def _flow(value: object) -> str:
    """Writes a value as YAML on one line."""
    text = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=10**6)
    return text.strip()[1:-1]


def _written(name: str, connector: str, config: Mapping[str, Any]) -> str:
    lines = ["sources:", f"  - name: {_flow(name)}", f"    connector: {_flow(connector)}"]
    settings = [f"      {key}: {_flow(value)}" for key, value in config.items() if key != "labels"]
    if labels := config.get("labels"):
        settings += ["      labels:", *(f"        - {_flow(label)}" for label in labels)]
    counted = [label["name"] for label in labels or () if "type" not in label][:3]
    summary_by = f", summary_by: {_flow(counted)}" if counted else ""
    watch = _WATCH.format(source=_flow(name), summary_by=summary_by)
    return "\n".join([*lines, *(["    config:", *settings] if settings else []), watch])


def _explain(catalog: Catalog, path: Path, sample: Path | None, *, is_timed: bool) -> None:
    source = catalog.sources[0]
    say(f"Wrote {path}: project {catalog.name}, with the {source.connector} source {source.name}.")
    option = "" if path == COMMON.catalog else f" --catalog {shlex.quote(str(path))}"
    if sample is None:
        if not connector_of(source).traits.needs_no_setup:
            say(f"Fit the source to your system, and try it with: prefect-triage check --live{option}")
        say(f"Start watching with: prefect-triage up{option}")
        return
    on_arrival = connector_of(source).is_stamped_on_arrival() or not is_timed
    found = {
        "time": source.config.event_time_field or ("none found, so each event's arrival" if on_arrival else "its own"),
        "entity": source.primary,
        "labels": ", ".join(label.name for label in source.labels if label.type == "string"),
        "measurements": ", ".join(label.name for label in source.labels if label.type == "number"),
    }
    for what, names in found.items():
        say(f"  {what:<13} {names or 'none'}")
    events = shlex.quote(f"{source.name}={sample}")
    say(f"See what it would have found with: prefect-triage replay --events {events}{option}")
