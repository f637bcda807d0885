"""The judge that learns from the operator's own adjudicated cases. Added text can only raise its score."""

from demur.judges.precedent.fitting import fit
from demur.judges.precedent.judge import PrecedentJudge
from demur.judges.precedent.precedents import Precedents
from demur.judges.precedent.report import FitReport

__all__ = ["FitReport", "PrecedentJudge", "Precedents", "fit"]
