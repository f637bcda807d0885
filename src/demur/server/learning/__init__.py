"""Analysts' verdicts become history; a judge fitted on it is compared, promoted, and can be rolled back."""
