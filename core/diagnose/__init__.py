"""Works out why an entity is in trouble."""
