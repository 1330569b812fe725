"""The rules that live flows and replay share."""
