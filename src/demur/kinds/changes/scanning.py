"""Adds what scanners say of a change to its case."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from demur.core.case import SCAN_EVIDENCE, Case, Evidence, Origin
from demur.core.errors import ConfigurationError
from demur.core.findings import Code, Finding
from demur.kinds.changes import checkov, fields
from demur.kinds.changes.diff import FileChange
from demur.kinds.changes.scans import Scans, compare_scans
from demur.settings import Settings

_MOST_LISTED = 200


@dataclass(frozen=True)
class Scanning:
    before: Sequence[Path] = ()
    after: Sequence[Path] = ()
    seconds: float | None = None
    """How long an installed scanner may take. With None, none is run."""

    @classmethod
    def of(cls, settings: Settings) -> Self:
        if settings.each_commit and settings.scan_after:
            raise ConfigurationError("a scan describes one change, so it cannot be used with --each-commit")
        seconds = settings.scan_timeout if settings.scanners else None
        return cls(settings.scan_before, settings.scan_after, seconds)

    def added_to(self, case: Case, files: Sequence[FileChange]) -> Case:
        scans = compare_scans(self.before, self.after, case.system_values(fields.PATH))
        # The user's own scan by the same tool has their settings, and has seen the whole checkout.
        supplied = checkov.NAME.lower() in map(str.lower, scans.tools)
        if self.seconds and not supplied and (own := checkov.scan(files, self.seconds)):
            scans = Scans(scans.tools + own.tools, scans.new + own.new, scans.gaps + own.gaps)
        return _with_scans(case, scans) if scans.tools or scans.gaps else case


def _with_scans(case: Case, scans: Scans) -> Case:
    """A scanner's rule is system evidence. Its message and the path may quote the change, so are not."""
    new = scans.new[:_MOST_LISTED]
    summary = [f"{len(scans.new)} new results from {', '.join(scans.tools)}"] * bool(scans.tools)
    summary += ["not everything was scanned"] * bool(scans.gaps)
    evidence = [Evidence(f"{SCAN_EVIDENCE}summary", "; ".join(summary), Origin.SYSTEM)]
    evidence += [
        Evidence(f"{SCAN_EVIDENCE}new[{n}]", f"{each.tool} {each.rule}", Origin.SYSTEM)
        for n, each in enumerate(new)
    ]

    def quoting(detail: str, message: str) -> str:
        # The scanner saw the plan's sensitive values.
        return f"{detail}: {message[:300]}" if message and case.format != fields.PLAN else detail

    findings = [
        Finding(
            Code.NEW_SCANNER_RESULT,
            quoting(f"{each.tool} {each.rule}" + f" in {each.path}" * bool(each.path), each.message),
            each.path,
            each.line,
        )
        for each in new
    ]
    findings += [
        Finding(Code.SCAN_FAILED, quoting(gap.detail, gap.quote), gap.path, int(bool(gap.path)))
        for gap in scans.gaps[:_MOST_LISTED]
    ]
    return replace(case, evidence=(*case.evidence, *evidence), findings=(*case.findings, *findings))
