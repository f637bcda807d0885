"""From an export with no verdicts to a history and a first policy."""
