"""Runs that do not start or do not end. `stalls` judges those under way, and `late` and `limits` those that wait."""
