"""What earlier alerts and verdicts mean for a new alert: routines, bursts and holds."""
