"""What people see in Prefect and in their messages."""
