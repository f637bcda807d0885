"""Findings for what a change adds or removes, each with its file and line."""

from collections.abc import Sequence

from demur.core.findings import Finding
from demur.kinds.changes.diff import FileChange
from demur.kinds.changes.risks.suppressions import new_suppressions


def find_risks(files: Sequence[FileChange]) -> list[Finding]:
    return [finding for file in files for finding in new_suppressions(file)]
