"""Limits on what an agent does over time: its rate, its habits and its budgets. See docs/reference/limits.md."""
