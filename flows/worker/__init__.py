"""The worker type `triage`, which starts flow runs quickly by forking."""
