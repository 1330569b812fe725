# Watches deployments and Actions. In the repository's settings, add a webhook to /ingest/github with the secret
# below, for "Deployment statuses", "Workflow runs" and "Workflow jobs".
sources:
  - name: github
    connector: github
    config:
      secret: "${GITHUB_WEBHOOK_SECRET}"

triggers:
  - name: watch
    description: Deploys and workflows that fail more than they usually do.
    sources: [github]
    condition: { every: 10m, summary_by: [repository, status] }

agents:
  - name: triage
    trigger: watch
    preset: triage
    handoffs: [{ verdict: investigate, agent: rca }]
  - name: rca
    preset: rca
