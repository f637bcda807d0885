"""Judges give typed opinions. They may object; they never decide."""
