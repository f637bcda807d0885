"""The judge that learns what people called benign, and vouches for nothing else."""

from demur.judges.routine.history import Routines
from demur.judges.routine.judge import RoutineJudge

__all__ = ["RoutineJudge", "Routines"]
