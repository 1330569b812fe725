"""Reads the stack traces of each language into the same few types."""
