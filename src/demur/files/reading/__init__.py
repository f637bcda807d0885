"""From a file's bytes to records, whatever kind of case they describe."""
