"""Says what is wrong on a Prefect server, from what its API knows. `diagnosis.py` is the entry point."""
