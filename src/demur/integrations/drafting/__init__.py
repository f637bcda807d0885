"""A first manifest, drafted from an MCP server's tools or from Python functions."""
