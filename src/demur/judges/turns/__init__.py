"""How models are asked: their turns, their rechecks and their qualification."""
