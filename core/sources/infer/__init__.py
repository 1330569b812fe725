"""Proposes a source's config from a sample, for `init --from`."""
