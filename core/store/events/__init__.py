"""Stores raw events."""
