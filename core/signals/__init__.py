"""Pure functions: detectors and suspect ranking."""
