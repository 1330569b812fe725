# Takes a first look at each alert of a Prometheus server. Put its address in `url`.
sources:
  - name: alerts
    connector: prometheus_alerts
    config:
      url: http://localhost:9090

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
