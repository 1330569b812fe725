# Watches JSON events that are posted to /ingest/events, or loaded with `prefect-triage ingest events FILE`:
#   {"ts": "2026-03-03T10:20:00Z", "service": "checkout", "status": 500, "message": "payment timed out"}
sources:
  - name: events
    connector: webhook
    config:
      event_time_field: ts
      text_template: "{message}"
      labels:
        - { name: service, primary: true }
        - { name: status }

triggers:
  - name: watch
    description: Services that fail, surge or fall silent.
    sources: [events]
    condition: { every: 5m, summary_by: [service, status] }

agents:
  - name: triage
    trigger: watch
    preset: triage
    handoffs: [{ verdict: investigate, agent: rca }]
  - name: rca
    preset: rca
