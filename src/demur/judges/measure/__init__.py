"""Folds that keep near-duplicates together, and intervals for rates."""
