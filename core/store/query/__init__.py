"""Answers queries from rollups where it can, and from raw events where it must."""
