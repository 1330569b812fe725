"""Counts and measurements by minute and hour, so that a tick need not read raw events."""
