"""Small histories for the evidence tools and the analyst, told in minutes from a midnight."""

import random

from prefect_triage.catalog.load import parse_catalog
from prefect_triage.core.agents.assignment import Assignment
from prefect_triage.core.evidence.tools import Toolbox
from prefect_triage.core.model.event import Batch
from prefect_triage.core.sources.registry import CONFIGS
from support.stores import T0, open_store

CATALOG = """
name: shop
sources:
  - {name: logs, connector: webhook, config: {labels: [{name: service, primary: true}, {name: status}, {name: level}]}}
  - {name: deploys, connector: webhook, config: {labels: [{name: service, primary: true}, {name: status}]}}
  - {name: pods, connector: webhook, config: {labels: [{name: service, primary: true}, {name: reason}]}}
  - name: metrics
    connector: webhook
    config:
      labels: [{name: service, primary: true}, {name: mountpoint}, {name: used_pct, type: number}]
  - {name: traces, connector: otlp}
triggers:
  - {name: watch, sources: [logs, deploys, pods, metrics], condition: {every: 10m}}
agents:
  - {name: triage, trigger: watch, preset: triage, handoffs: [{verdict: investigate, agent: rca}]}
  - {name: rca, preset: rca}
"""
DETAILS = ("trace_id", "span_id", "parent_id")


def minute(number):
    return T0 + 60 * number


class Scene:
    def __init__(self, folder, catalog=CATALOG, seed=0):
        self.catalog = parse_catalog(catalog, folder / "catalog.yaml", CONFIGS)
        self.events = open_store(f"sqlite:///{folder}/scene.db", self.catalog)
        self.chance = random.Random(seed)
        self._waiting = {}

    def add(self, source, at_minute, text, **fields):
        """Strings are labels and floats are measurements."""
        self._waiting.setdefault(source, []).append((round(minute(at_minute), 6), text, fields))

    def traffic(self, service, start, end, *, failing=0.0, per_minute=10, error=None):
        for step in range(round((end - start) * per_minute)):
            status = "500" if self.chance.random() < failing else "200"
            text = f"GET /api/items/{self.chance.randrange(9999)} {status} in {self.chance.randrange(300)}ms"
            text = error if error and status == "500" else text
            self.add("logs", start + step / per_minute, text, service=service, status=status)

    def deploy(self, service, at_minute, status="success"):
        text = f"deploy {self.chance.randrange(16**7):07x} of {service}: {status}"
        self.add("deploys", at_minute, text, service=service, status=status.partition(":")[0])

    def stored(self):
        for source, rows in self._waiting.items():
            rows.sort(key=lambda row: row[0])
            batch = Batch([at for at, _, _ in rows], [text for _, text, _ in rows])
            kinds = {name: type(value) for _, _, fields in rows for name, value in fields.items()}
            for name, kind in kinds.items():
                columns = batch.details if name in DETAILS else batch.numbers if kind is float else batch.labels
                columns[name] = [fields.get(name) for _, _, fields in rows]
            self.events.append(source, batch, now=rows[-1][0])
        self._waiting = {}
        return self.events

    def toolbox(self, now):
        return Toolbox(self.stored(), self.catalog, minute(now))

    def assignment(self, agent, kind, at, *, entity=None, signals=(), now=None, handed=None):
        return Assignment(
            agent=self.catalog.agent(agent) if isinstance(agent, str) else agent,
            kind=kind,
            start=minute(at - 10),
            at=minute(at),
            key_label="service",
            trigger=self.catalog.triggers[0],
            entity=entity,
            briefing="",
            signals=list(signals),
            handed=handed,
            earlier=[],
            max_rounds=6,
            now=minute(now or at),
        )
