# Watches the new rows of a table, here jobs(id, created_at, name, status, error).
sources:
  - name: jobs
    connector: postgres
    config:
      dsn: "${JOBS_DATABASE_URL}"
      table: jobs
      cursor_column: id
      event_time_field: created_at
      labels:
        - { name: job, field: name, primary: true }
        - { name: status }

triggers:
  - name: watch
    description: Jobs that fail more than they usually do.
    sources: [jobs]
    condition: { every: 5m, summary_by: [job, status] }

agents:
  - name: triage
    trigger: watch
    preset: triage
    handoffs: [{ verdict: investigate, agent: rca }]
  - name: rca
    preset: rca
