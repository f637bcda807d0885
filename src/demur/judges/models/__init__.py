"""Language and decision models as judges: what they are shown, and what they may answer."""
