"""Connectors: how each SIEM lists, closes and reopens its alerts. They know nothing of the gate."""
