"""Tells the operator's other systems what was decided. No address ever comes from a request or a record."""
