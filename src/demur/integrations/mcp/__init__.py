"""A proxy that puts the gate in front of an MCP server."""
