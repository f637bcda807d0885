"""Commands for agents' tool calls: hook, mcp, agents and trace."""
