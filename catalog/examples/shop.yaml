# A small web shop: the catalog of `prefect-triage demo`. It needs no key, since no agent names a model.
name: shop

sources:
  - name: deploys
    connector: webhook
    config:
      event_time_field: ts
      text_template: "deploy {version} of {service} {status}: {detail}"
      labels:
        - { name: service, primary: true }
        - { name: status }
  - name: logs
    connector: webhook
    config:
      event_time_field: ts
      text_template: "{message}"
      labels:
        - { name: service, primary: true }
        - { name: host }
        - { name: level }
  - name: disks
    connector: webhook
    config:
      event_time_field: ts
      text_template: "{mountpoint} on {host} is {used_pct}% full"
      labels:
        - { name: host, primary: true }
        - { name: mountpoint }
        - { name: used_pct, type: number }
  - name: flow_runs
    connector: prefect

triggers:
  - name: watch-deploys
    description: Deploys that fail more than they usually do.
    sources: [deploys]
    condition: { every: 10m, summary_by: [service, status] }
  - name: watch-logs
    description: Errors, crash loops and silence in the services' logs.
    sources: [logs]
    condition: { every: 10m, summary_by: [service, level] }
  - name: watch-disks
    description: Disks that are heading for full.
    sources: [disks]
    condition: { every: 30m, summary_by: [host, mountpoint] }
  - name: watch-flows
    description: The shop's own Prefect flows.
    sources: [flow_runs]
    condition: { every: 10m, summary_by: [deployment, state] }

agents:
  - name: triage-deploys
    trigger: watch-deploys
    preset: triage
    handoffs: [{ verdict: investigate, agent: rca }]
  - name: triage-logs
    trigger: watch-logs
    preset: triage
    handoffs: [{ verdict: investigate, agent: rca }]
  - name: triage-disks
    trigger: watch-disks
    preset: triage
    handoffs: [{ verdict: investigate, agent: rca, cooldown: 2h }]
  - name: triage-flows
    trigger: watch-flows
    preset: triage
    handoffs: [{ verdict: investigate, agent: rca }]
  - name: rca
    preset: rca
