"""A small catalog to deploy, with changes."""

import yaml


def catalog_text(trigger=None, triage=None, rca=None, **top):
    labels = [{"name": "service", "primary": True}, {"name": "status"}]
    handoffs = [{"verdict": "investigate", "agent": "rca"}]
    catalog = {
        "name": "shop",
        "sources": [{"name": "web", "connector": "webhook", "config": {"event_time_field": "ts", "labels": labels}}],
        "triggers": [{"name": "watch", "sources": ["web"], "condition": {"every": "10m"}, **(trigger or {})}],
        "agents": [
            {"name": "triage", "trigger": "watch", "preset": "triage", "handoffs": handoffs, **(triage or {})},
            {"name": "rca", "preset": "rca", **(rca or {})},
        ],
    }
    return yaml.safe_dump(catalog | top, sort_keys=False)
