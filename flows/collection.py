"""What every Prefect server and worker imports from this package. Keep it light."""
