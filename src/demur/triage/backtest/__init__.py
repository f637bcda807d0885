"""What the gate would have done with a history, beside plain rule suppression. Nothing is recorded."""

from demur.triage.backtest.replay import Holdout, backtest, holdout
from demur.triage.backtest.results import Comparison, Results

__all__ = ["Comparison", "Holdout", "Results", "backtest", "holdout"]
