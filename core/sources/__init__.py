"""Reads other systems' data and turns it into events."""
