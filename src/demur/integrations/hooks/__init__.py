"""The hook that a coding agent runs before each tool call."""
