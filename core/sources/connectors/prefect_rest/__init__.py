"""Reads Prefect's REST API as typed records, without importing Prefect, which takes over a second."""
