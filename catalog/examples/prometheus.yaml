# Watches hosts through Prometheus and the node exporter. Put your server's address in `url`.
sources:
  - name: metrics
    connector: prometheus
    poll: 1m
    config:
      url: http://localhost:9090
      # bearer_token: "${PROMETHEUS_TOKEN}"
      queries:
        - event_type: disk_used_pct
          promql: 100 * (1 - node_filesystem_avail_bytes{fstype!~"tmpfs|squashfs"} / node_filesystem_size_bytes)
          text: "{mountpoint} on {instance} is {value}% full"
        - event_type: memory_used_pct
          promql: 100 * (1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)
        - event_type: up
          promql: up

triggers:
  - name: watch
    description: Disks and memory that are heading for full, and targets that go down.
    sources: [metrics]
    condition: { every: 5m, summary_by: [instance, event_type] }

agents:
  - name: triage
    trigger: watch
    preset: triage
    handoffs: [{ verdict: investigate, agent: rca }]
  - name: rca
    preset: rca
