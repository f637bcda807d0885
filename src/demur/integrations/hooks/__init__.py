"""The PreToolUse hook for Claude Code."""
