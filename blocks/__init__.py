"""Prefect blocks, and the deploy step that publishes a catalog."""
