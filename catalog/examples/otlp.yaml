# Watches OpenTelemetry logs, metrics and traces. Give your services the token that `prefect-triage up` prints:
#   OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf
#   OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:8787
#   OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20THE_TOKEN
sources:
  - name: telemetry
    connector: otlp

triggers:
  - name: watch
    description: Services that fail, slow down or fall silent.
    sources: [telemetry]
    condition: { every: 5m, summary_by: [service, status, level] }

agents:
  - name: triage
    trigger: watch
    preset: triage
    handoffs: [{ verdict: investigate, agent: rca }]
  - name: rca
    preset: rca
