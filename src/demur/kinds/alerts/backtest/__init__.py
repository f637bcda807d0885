"""What the gate would have done with a history, beside plain rule suppression. Nothing is recorded."""

from demur.kinds.alerts.backtest.replay import Holdout, backtest, holdout
from demur.kinds.alerts.backtest.results import Comparison, Results

__all__ = ["Comparison", "Holdout", "Results", "backtest", "holdout"]
