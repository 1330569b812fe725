"""Questions about stored events, for agents and for people."""
