"""Harm that spreads between agents, and what stops it."""
