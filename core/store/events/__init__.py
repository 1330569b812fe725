"""Stores raw events. A delivery is first staged as one row; sealing then turns many into chunks and rollups."""
