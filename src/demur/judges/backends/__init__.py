"""The only callers of any model."""
