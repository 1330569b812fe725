"""The types in which facts travel between the other folders."""
