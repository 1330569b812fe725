"""Addresses in the Prefect UI."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from prefect.settings import get_current_settings

from ...blocks.catalog import block_name
from ...core.rules.project import Project
from ...core.store.tables.outbox import Drawn
from ...core.store.tables.runs import Run, read_session


@dataclass(frozen=True)
class Links:
    project: Project
    base: str

    @classmethod
    def absolute(cls, project: Project) -> "Links":
        """Links for a message. Set PREFECT_UI_URL if people reach the UI at another address than the worker does."""
        return cls(project, re.sub(r"(?<=://)[^/]*@", "", get_current_settings().ui_url or "").rstrip("/"))

    @classmethod
    def relative(cls, project: Project) -> "Links":
        """Links for a page of the UI. They have no host, so they work at any address."""
        return cls(project, urlsplit(cls.absolute(project).base).path)

    @property
    def overview_key(self) -> str:
        return f"{block_name(self.project.catalog.name)}-what-the-agents-found"

    def card_key(self, incident_id: int) -> str:
        return f"{block_name(self.project.catalog.name)}-incident-i{incident_id}"

    def overview(self) -> str:
        return self._artifact(self.overview_key)

    def card(self, incident_id: int) -> str:
        return self._artifact(self.card_key(incident_id))

    def run(self, run: Run) -> str | None:
        return run.flow_run_id and f"{self.base}/runs/flow-run/{run.flow_run_id}"

    def drawn(self, key: str) -> Drawn | None:
        with read_session(self.project.db) as session:
            return session.get(Drawn, key)

    def _artifact(self, key: str) -> str:
        """The artifact's page. Until it is drawn, the page that lists its key's versions has to do."""
        drawn = self.drawn(key)
        return f"{self.base}/artifacts/{f'artifact/{drawn.artifact_id}' if drawn else f'key/{key}'}"
