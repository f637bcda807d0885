"""Commands for the lab's experiments."""
