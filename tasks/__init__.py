"""The flows' steps as Prefect tasks, and what shows in Prefect."""
