"""The places where agents run. This file imports nothing, since the hook must start quickly."""
