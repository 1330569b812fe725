"""The cause rules."""
