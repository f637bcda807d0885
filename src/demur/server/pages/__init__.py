"""The review pages: rendered here, with nothing from outside."""
