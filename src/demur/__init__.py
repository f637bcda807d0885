"""demur: models may object; only verified evidence and policy may permit."""

__version__ = "0.1.0"
