"""From a file to a Catalog, or to all of its mistakes at once."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from .agents import Agent, McpServer, Provider
from .consistency import Entries, inconsistencies
from .document import MOST_BYTES, Document, Location, read_document
from .errors import CatalogError, UsageError, unknown
from .schema import Catalog
from .sources import Source, SourceConfig
from .triggers import Trigger

Connectors = Mapping[str, type[SourceConfig]]
M = TypeVar("M", bound=BaseModel)

SECTIONS: dict[str, type[BaseModel]] = {
    "sources": Source,
    "triggers": Trigger,
    "agents": Agent,
    "providers": Provider,
    "mcp_servers": McpServer,
}


def load_catalog(path: Path, connectors: Connectors) -> Catalog:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        hint = "write one with `prefect-triage init`, or name it with --catalog"
        raise UsageError(f"cannot read the catalog {path}: {error.strerror}; {hint}") from None
    return parse_catalog(content, path, connectors)


def parse_catalog(content: bytes | str, path: Path, connectors: Connectors, *, checked: bool = False) -> Catalog:
    """`path` names the file in messages, and gives the default name and the folder.

    A published catalog was `checked` when it was deployed, so each run spares itself the slower checks.
    """
    document = read_document(content, str(path))
    if not isinstance(document.data, dict):
        document.report((), "a catalog is a mapping with `sources`, `triggers` and `agents`")
        raise CatalogError(document.mistakes)
    data = cast(dict[str, Any], document.data)  # pyright: ignore[reportUnknownMemberType]
    if "folder" in data:
        document.report(("folder",), unknown("key", "folder", set(Catalog.model_fields) - {"folder"}))

    # Each entry is validated alone, so one bad entry does not hide what is wrong between the others.
    entries = {section: _entries(section, data.get(section) or [], connectors, document) for section in SECTIONS}
    base = {"name": default_name(path), "folder": path.resolve().parent}
    own = {key: value for key, value in data.items() if key not in (*SECTIONS, "folder") and value is not None}
    top = _validate(Catalog, base | own, (), document) or Catalog.model_validate(base)
    catalog = top.model_copy(update={section: list(found.valid.values()) for section, found in entries.items()})
    for location, message in () if checked else inconsistencies(catalog, entries):
        document.report(location, f"{_describe(location, data)}{message}")
    if document.mistakes:
        raise CatalogError(document.mistakes)
    return catalog


def default_name(path: Path) -> str:
    spelled = f"{path.resolve().parent.name}-{path.stem}".lower()
    return re.sub(r"[^a-z0-9]+", "-", spelled)[-64:].strip("-") or "triage"


def _entries(section: str, listed: object, connectors: Connectors, document: Document) -> Entries:
    entries = Entries()
    if not isinstance(listed, list):
        document.report((section,), f"{section}: must be a list, with `- name: ...` for each entry")
        return entries
    for index, raw in enumerate(cast(list[Any], listed)):
        location, fields = (section, index), cast(dict[str, Any], raw) if isinstance(raw, dict) else {}
        if (name := str(fields.get("name", ""))) in entries.names:
            document.report((*location, "name"), f"{section}: the name {name!r} is used twice")
        if name:
            entries.names.add(name)
        if section == "sources" and fields:
            entry = _source(fields, location, connectors, document)
        else:
            entry = _validate(SECTIONS[section], cast(object, raw), location, document)
        if entry:
            entries.valid[index] = entry
    return entries


def _source(raw: dict[str, Any], location: Location, connectors: Connectors, document: Document) -> Source | None:
    source = _validate(Source, {key: value for key, value in raw.items() if key != "config"}, location, document)
    connector = str(raw.get("connector") or "").strip().lower()
    if connector not in connectors:
        if connector:
            where = _describe(location, document.data)
            document.report((*location, "connector"), where + unknown("connector", connector, connectors))
        return None
    config = _validate(connectors[connector], raw.get("config") or {}, (*location, "config"), document)
    return source.model_copy(update={"config": config}) if source and config else None


def _validate(model: type[M], raw: object, location: Location, document: Document) -> M | None:
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        reported: set[Location] = set()
        # A value that fits no member of a union fails each of them; the deepest failure says the most.
        for detail in sorted(error.errors(), key=lambda detail: -len(detail["loc"])):
            place = _written_part((*location, *detail["loc"]), document)
            if detail["type"] == "missing" or not any(seen[: len(place)] == place for seen in reported):
                about = place[:-1] if detail["type"] == "extra_forbidden" else place
                document.report(place, _describe(about, document.data) + _message(detail, model))
                reported.add(place)
        return None


def _written_part(location: Location, document: Document) -> Location:
    """Drops the steps that pydantic adds, such as a union member's name."""
    written: Location = ()
    for step in location:
        if (*written, step) in document.lines:
            written = (*written, step)
    return written


def _describe(location: Location, data: Any) -> str:
    """`agents[rca].max_rounds: `, naming list entries where they have a name."""
    words = ""
    for step in location:
        try:
            data = cast(Any, data)[step]
        except (LookupError, TypeError):
            break
        name = cast(dict[str, Any], data).get("name", step) if isinstance(data, dict) else step
        words += f"[{name}]" if isinstance(step, int) else f".{step}"
    return f"{words.lstrip('.')}: " if words else ""


def _message(detail: ErrorDetails, model: type[BaseModel]) -> str:
    kind, location = detail["type"], detail["loc"]
    if kind == "extra_forbidden":
        return unknown("key", str(location[-1]), _keys_at(model, location[:-1]))
    if kind == "missing":
        return f"`{location[-1]}` is missing"
    if kind == "literal_error":
        return unknown("value", str(detail["input"]), re.findall(r"'([^']+)'", detail.get("ctx", {})["expected"]))
    if kind == "string_pattern_mismatch":
        is_block = "/" in detail.get("ctx", {})["pattern"]
        return "write a block as type/name" if is_block else "use letters, digits, dots, dashes and underscores only"
    if kind in ("model_type", "dict_type"):
        return "must be a mapping of keys and values"
    return detail["msg"].removeprefix("Value error, ").replace("Input should", "must").replace("a valid ", "a ")


def _keys_at(model: type[BaseModel], location: Location) -> set[str]:
    models = [model]
    for step in location:
        if fields := [found.model_fields[step] for found in models if step in found.model_fields]:
            models = [inner for field in fields for inner in _models_in(field.annotation)]
    return {key for found in models for key, field in found.model_fields.items() if not field.exclude}


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
