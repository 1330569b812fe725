"""Pure functions on text: log templates, masking, failure words."""
