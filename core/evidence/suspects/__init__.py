"""Ranks entities by how likely each is to be where a fault began."""
