"""What a shell command or a file path would do, worked out without running anything."""

from demur.actions.shell.paths import path_traits
from demur.actions.shell.script import analyse_command
from demur.actions.shell.terms import Analysis, UnparseableError, Workspace

__all__ = ["Analysis", "UnparseableError", "Workspace", "analyse_command", "path_traits"]
