"""Reads the stored state for people: incidents, runs, health and the messages that are due."""
