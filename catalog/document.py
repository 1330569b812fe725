"""Reads YAML into plain data, and remembers the line of every key for error messages."""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from .errors import CatalogError, Mistake

MOST_BYTES = 2_000_000
MOST_VALUES = 200_000
MOST_DEPTH = 30

Location = tuple[str | int, ...]

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WHOLE_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(\.0+)?")
_FRACTION = re.compile(r"-?(0|[1-9]\d{0,9})\.\d{0,9}[1-9]")


@dataclass
class Document:
    file: str
    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict[Location, int])
    mistakes: list[Mistake] = field(default_factory=list[Mistake])

    def report(self, location: Location, message: str) -> None:
        """Notes a mistake at `location`, or at the nearest enclosing place that the file has."""
        while location and location not in self.lines:
            location = location[:-1]
        self.mistakes.append(Mistake(self.file, self.lines.get(location, 1), message))

    def respell(self, location: Location, key: str) -> None:
        """Records a misspelt key's lines under its right spelling too, so that mistakes beneath it keep their lines."""
        under = {old[len(location) :]: line for old, line in self.lines.items() if old[: len(location)] == location}
        self.lines |= {(*location[:-1], key, *rest): line for rest, line in under.items()}


def read_document(content: bytes | str, file: str) -> Document:
    document = Document(file)
    if len(content) > MOST_BYTES:
        raise _fatal(file, 0, f"the catalog is larger than the limit of {MOST_BYTES:,} bytes")
    try:
        _check_depth(content, file)
        root = yaml.compose(content, _LOADER)  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        said = ", ".join(filter(None, (error.context, error.problem)))
        message = f"not valid YAML: {said}. Use plain spaces, not tabs or non-breaking ones; remove any ``` fence; "
        raise _fatal(file, mark.line if mark else 0, message + "and quote values that hold {, >, : or ${...}") from None
    except yaml.YAMLError:
        raise _fatal(file, 0, "this is not UTF-8 text; save the catalog as UTF-8") from None
    document.data = _value(root, (), document) if root else None  # pyright: ignore[reportUnknownArgumentType]
    return document


def _fatal(file: str, zero_based_line: int, message: str) -> CatalogError:
    return CatalogError([Mistake(file, zero_based_line + 1, message)])


def _check_depth(content: bytes | str, file: str) -> None:
    """Refuses deep nesting before PyYAML builds its tree, which it does by recursion that could overflow the stack."""
    depth = 0
    event: Any
    for event in yaml.parse(content, _LOADER):  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MOST_DEPTH:
            line = event.start_mark.line if event.start_mark else 0  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]
            raise _fatal(file, line, f"nested deeper than the limit of {MOST_DEPTH} levels")  # pyright: ignore[reportUnknownArgumentType]


def _value(node: yaml.Node, location: Location, document: Document) -> Any:
    line: int = node.start_mark.line
    document.lines.setdefault(location, line + 1)
    if len(document.lines) > MOST_VALUES or len(location) > MOST_DEPTH:
        limits = f"{MOST_VALUES:,} values and {MOST_DEPTH} levels"
        raise _fatal(document.file, line, f"with its aliases expanded the catalog passes the limit of {limits}")
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, (*location, index), document) for index, item in enumerate(node.value)]
    if isinstance(node, yaml.MappingNode):
        return _mapping(node, location, document)
    return _scalar(node)


def _mapping(node: yaml.MappingNode, location: Location, document: Document) -> dict[str, Any]:
    own: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for index, (key_node, value_node) in enumerate(node.value):
        line = key_node.start_mark.line
        if not isinstance(key_node, yaml.ScalarNode):
            raise _fatal(document.file, line, "a key must be a word; quote values that start with {")
        key = str(key_node.value)
        if key == "<<":
            bases = _value(value_node, (*location, key, index), document)
            base: Any
            for base in bases if isinstance(bases, list) else [bases]:  # pyright: ignore[reportUnknownVariableType]
                if not isinstance(base, dict):
                    raise _fatal(document.file, line, "`<<` merges mappings only")
                merged = base | merged  # pyright: ignore[reportUnknownVariableType]
        elif key in own:
            document.mistakes.append(Mistake(document.file, line + 1, f"{key!r} is given twice"))
        else:
            document.lines[(*location, key)] = line + 1
            own[key] = _value(value_node, (*location, key), document)
    return merged | own


def _scalar(node: yaml.Node) -> Any:
    """Converts a value only if nothing is lost, so `no`, `1.10`, `010` and `12:30` stay text as typed."""
    text, kind = str(node.value), node.tag.rpartition(":")[2]
    if kind == "null":
        return None
    if kind == "bool" and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if kind in ("int", "float") and _WHOLE_NUMBER.fullmatch(text):
        return int(text.partition(".")[0])
    return float(text) if kind == "float" and _FRACTION.fullmatch(text) else text
