"""Files to alerts. Trust maps, kept as data, say where each value came from."""
