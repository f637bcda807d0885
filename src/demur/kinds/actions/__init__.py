"""Agents' tool calls to cases, by a manifest that the operator writes."""
