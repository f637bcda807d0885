"""The statistics that only experiments need."""
