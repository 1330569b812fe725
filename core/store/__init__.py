"""A project's database: its events, their rollups, and the tables that the rules use."""
