"""Keeps a SIEM in step with the gate: alerts in, closures back, and analysts' verdicts in again."""
