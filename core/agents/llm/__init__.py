"""Runs an agent on a language model."""
