"""Connectors by name. Each is imported when a catalog first names it."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from ...catalog.errors import UsageError
from ...catalog.schema import Catalog
from ...catalog.sources import FINDINGS
from .connector import Connector, Traits

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "prefect_triage.connectors"
BUILT_IN = {
    "alertmanager": "Alertmanager",
    "file": "File",
    "github": "GitHub",
    "http_poll": "HttpPoll",
    "kubernetes": "Kubernetes",
    "loki": "Loki",
    "otlp": "Otlp",
    "postgres": "Postgres",
    "prefect": "Prefect",
    "prometheus": "Prometheus",
    "prometheus_alerts": "PrometheusAlerts",
    "webhook": "Webhook",
}


@cache
def _installed() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points  # reads every installed package's metadata

    return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP) if entry.name not in BUILT_IN}


def _load_installed(entry: "EntryPoint") -> type[Connector]:
    try:
        loaded: object = entry.load()
    except Exception as error:
        raise UsageError(f"connector {entry.name!r} ({entry.value}) cannot be imported: {error}") from error
    if not (isinstance(loaded, type) and issubclass(loaded, Connector)):
        raise UsageError(f"connector {entry.name!r} ({entry.value}) is not a subclass of Connector")
    return loaded


class _Connectors(Mapping[str, type[Connector]]):
    def __getitem__(self, name: str) -> type[Connector]:
        if name in BUILT_IN:
            return getattr(import_module(f".connectors.{name}", __package__), BUILT_IN[name])
        return _load_installed(_installed()[name])

    def __iter__(self) -> Iterator[str]:
        return iter([*BUILT_IN, *_installed()])

    def __len__(self) -> int:
        return len(BUILT_IN) + len(_installed())


CONFIGS: Mapping[str, type[Connector]] = _Connectors()


def traits_of(catalog: Catalog, source: str) -> Traits:
    if source == FINDINGS:
        return Traits(speaks_only_of_changes=True)
    return CONFIGS[catalog.source(source).connector].traits
