"""One module for each `format`. Each turns numbered lines into records."""
