"""What the commands ask of a Prefect server."""
