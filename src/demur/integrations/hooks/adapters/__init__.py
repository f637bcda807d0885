"""One adapter for each client. All are judged by the one profile, in the shape of Claude Code's events."""

from demur.integrations.hooks.adapters.claude_code import ClaudeCode
from demur.integrations.hooks.adapters.codex import Codex
from demur.integrations.hooks.adapters.cursor import Cursor
from demur.integrations.hooks.adapters.gemini import Gemini

ADAPTERS = {adapter.name: adapter for adapter in (ClaudeCode(), Codex(), Gemini(), Cursor())}
