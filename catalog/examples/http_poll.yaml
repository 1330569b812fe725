# Watches a JSON API, here one that answers
#   {"jobs": [{"id": 7, "finished_at": "2026-03-03T10:20:00Z", "name": "export", "status": "failed"}]}
sources:
  - name: jobs
    connector: http_poll
    config:
      url: http://localhost:8000/api/jobs
      # bearer_token: "${JOBS_TOKEN}"
      items: jobs
      id_field: id
      event_time_field: finished_at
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
