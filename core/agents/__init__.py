"""The model loop, the built-in analyst and their tools."""
