"""Turns records into events: their times, labels and text."""
