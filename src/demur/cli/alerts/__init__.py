"""Commands that learn from past alerts: label, fit, backtest and compare."""
