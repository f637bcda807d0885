"""How models are heard: their turns, their rechecks and their canaries."""
