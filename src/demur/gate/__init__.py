"""The one way through: read, verify, judge, arbitrate, record, deliver."""
