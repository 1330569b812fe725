"""Trouble in runs that end Completed, judged against the history of their own deployment."""
