# Watches the log lines that a LogQL query selects. Put your server's address in `url`.
sources:
  - name: logs
    connector: loki
    config:
      url: http://localhost:3100
      query: '{service_name=~".+"}'
      # tenant_id: shop

triggers:
  - name: watch
    description: Errors, new messages and silence in the logs.
    sources: [logs]
    condition: { every: 5m, summary_by: [service, level] }

agents:
  - name: triage
    trigger: watch
    preset: triage
    handoffs: [{ verdict: investigate, agent: rca }]
  - name: rca
    preset: rca
