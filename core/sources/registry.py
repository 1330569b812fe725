"""Connectors by name. Each is imported when a catalog first names it."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points

from ...catalog.errors import UsageError
from ...catalog.schema import Catalog
from ...catalog.sources import FINDINGS
from .connector import Connector, Traits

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
def _installed() -> dict[str, EntryPoint]:
    """Reads every installed package's metadata, so a catalog that names only built-in connectors never calls it."""
    return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP) if entry.name not in BUILT_IN}


class _Connectors(Mapping[str, type[Connector]]):
    def __getitem__(self, name: str) -> type[Connector]:
        if name in BUILT_IN:
            return getattr(import_module(f".connectors.{name}", __package__), BUILT_IN[name])
        entry = _installed()[name]
        try:
            loaded: object = entry.load()
        except Exception as error:
            raise UsageError(f"connector {name!r} ({entry.value}) cannot be imported: {error}") from error
        if not (isinstance(loaded, type) and issubclass(loaded, Connector)):
            raise UsageError(f"connector {name!r} ({entry.value}) is not a subclass of Connector")
        return loaded

    def __iter__(self) -> Iterator[str]:
        return iter([*BUILT_IN, *_installed()])

    def __len__(self) -> int:
        return len(BUILT_IN) + len(_installed())


CONFIGS: Mapping[str, type[Connector]] = _Connectors()


def traits_of(catalog: Catalog, source: str) -> Traits:
    if source == FINDINGS:
        return Traits(speaks_only_of_changes=True)
    return CONFIGS[catalog.source(source).connector].traits
