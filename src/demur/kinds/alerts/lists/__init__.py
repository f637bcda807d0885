"""The operator's critical assets and known-bad indicators. A list can only hold."""
