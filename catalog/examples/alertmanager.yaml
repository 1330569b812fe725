# Takes a first look at each alert. Give Alertmanager this receiver, with the token that `prefect-triage up` prints:
#   receivers:
#     - name: triage
#       webhook_configs:
#         - url: http://127.0.0.1:8787/ingest/alerts
#           http_config: { authorization: { credentials: THE_TOKEN } }
sources:
  - name: alerts
    connector: alertmanager

triggers:
  - name: alert-fired
    description: Each alert that starts to fire.
    sources: [alerts]
    filters: [{ field: status, value: firing }]
    condition: { aggregate: count, predicate: "> 0", window: 15m }
    cooldown: 30m

agents:
  - name: first-look
    trigger: alert-fired
    preset: first-look
