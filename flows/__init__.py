"""The triage flow, the root-cause flow and the worker."""
