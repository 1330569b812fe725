"""The catalog: its schema, loading, prompts, and compiling to Prefect deployments."""
