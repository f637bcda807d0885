"""Splits, intervals and perturbations."""
