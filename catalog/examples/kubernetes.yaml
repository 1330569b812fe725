# Watches a cluster's events and pods through kubectl. The account needs to list both.
# Saved output works too: kubectl get events,pods -A -o json | prefect-triage ingest cluster -
sources:
  - name: cluster
    connector: kubernetes
    config:
      kubeconfig: ~/.kube/config
      # context: production
      # namespaces: [shop]

triggers:
  - name: watch
    description: Workloads that crash, run out of memory or cannot start.
    sources: [cluster]
    condition: { every: 5m, summary_by: [workload, reason] }

agents:
  - name: triage
    trigger: watch
    preset: triage
    handoffs: [{ verdict: investigate, agent: rca }]
  - name: rca
    preset: rca
