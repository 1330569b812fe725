"""One run of an agent, from its briefing to its conclusion."""
