"""One module per layout of bytes: numbered lines in, records out."""
