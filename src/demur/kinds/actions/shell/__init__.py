"""What a shell command or a file path would do, worked out without running anything."""

from demur.kinds.actions.shell.script import analyse_command, analysing
from demur.kinds.actions.shell.types import Analysis, UnparseableError, Workspace

__all__ = ["Analysis", "UnparseableError", "Workspace", "analyse_command", "analysing"]
