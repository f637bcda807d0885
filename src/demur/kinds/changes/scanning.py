"""Adds what scanners say of a change to its case."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from demur.core.case import SCAN_EVIDENCE, Case, Evidence, Origin
from demur.core.errors import ConfigurationError
from demur.core.findings import Code, Finding
from demur.kinds.changes import fields
from demur.kinds.changes.diff import FileChange
from demur.kinds.changes.scans import Scans, compare_scans
from demur.settings import Settings

_MOST_LISTED = 200


@dataclass(frozen=True)
class Scanning:
    before: Sequence[Path] = ()
    after: Sequence[Path] = ()

    @classmethod
    def of(cls, settings: Settings) -> Self:
        if settings.each_commit and settings.scan_after:
            raise ConfigurationError("a scan describes one change, so it cannot be used with --each-commit")
        return cls(settings.scan_before, settings.scan_after)

    def added_to(self, case: Case, files: Sequence[FileChange]) -> Case:
        if not (self.before or self.after):
            return case
        return _with_scans(case, compare_scans(self.before, self.after, case.system_values(fields.PATH)))


def _with_scans(case: Case, scans: Scans) -> Case:
    """A scanner's rule is system evidence. Its message and the path may quote the change, so are not."""
    new = scans.new[:_MOST_LISTED]
    summary = f"{len(scans.new)} new results from {', '.join(scans.tools)}"
    evidence = [Evidence(f"{SCAN_EVIDENCE}summary", summary, Origin.SYSTEM)]
    evidence += [
        Evidence(f"{SCAN_EVIDENCE}new[{n}]", f"{each.tool} {each.rule}", Origin.SYSTEM)
        for n, each in enumerate(new)
    ]
    quotable = case.format != fields.PLAN  # The scanner saw the plan's sensitive values.
    findings = [
        Finding(
            Code.NEW_SCANNER_RESULT,
            f"{each.tool} {each.rule} in {each.path}" + f": {each.message[:300]}" * quotable,
            each.path,
            each.line,
        )
        for each in new
    ]
    return replace(case, evidence=(*case.evidence, *evidence), findings=(*case.findings, *findings))
