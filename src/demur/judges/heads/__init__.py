"""Fitted decision models: linear heads on a local model's hidden states, trained on the user's own verdicts."""
