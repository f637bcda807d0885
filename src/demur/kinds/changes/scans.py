"""What a scanner reports after a change that it did not before."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import product, takewhile
from pathlib import Path
from typing import NamedTuple

from demur.core.errors import InputError
from demur.kinds.changes.sarif import Run, ScanResult, read_sarif

_DEEPEST = 32


class Gap(NamedTuple):
    """Something that was not scanned."""

    detail: str
    path: str = ""
    quote: str = ""
    """The scanner's own words, which may repeat the change's."""


class Scans(NamedTuple):
    tools: list[str]
    new: list[ScanResult]
    gaps: list[Gap]


def compare_scans(before: Sequence[Path], after: Sequence[Path], paths: Sequence[str] = ()) -> Scans:
    """`paths` are those of the change. A suppressed result still counts: the author wrote the suppression."""
    earlier, later = ([run for path in side for run in read_sarif(path)] for side in (before, after))
    tools = {run.tool for run in later}
    if missing := {run.tool for run in earlier} - tools:
        raise InputError(f"there is a scan by {min(missing)} before the change, but none after it")
    old, current = ([each for run in side for each in run.results] for side in (earlier, later))
    old_root, root = _roots({each.path for each in old}, {each.path for each in current}, set(paths))
    new = new_results(_below(old_root, old), _below(root, current))
    return Scans(sorted(tools), new, list(_gaps(earlier, later, paths)))


def new_results(before: Iterable[ScanResult], after: Iterable[ScanResult]) -> list[ScanResult]:
    known = Counter((each.tool, each.rule, each.path, each.subject) for each in before)
    new = []
    for result in after:
        known[key := (result.tool, result.rule, result.path, result.subject)] -= 1
        if known[key] < 0:
            new.append(result)
    return new


def _gaps(earlier: Sequence[Run], later: Sequence[Run], paths: Sequence[str]) -> Iterator[Gap]:
    """Scanners only warn of a file or rule that they skipped, so a warning counts unless it is plainly idle."""
    usual = {(run.tool, each.message) for run in earlier for each in run.warnings}
    for run in later:
        for warning in run.warnings:
            named = " ".join((*warning.paths, warning.message))
            path = next((each for each in paths if each in named), "")
            standing = run.results and (run.tool, warning.message) in usual
            if path or not (warning.paths or standing):
                yield Gap(f"{run.tool} warned about {path or 'its scan'}", path, warning.message)


def _below(root: str, results: Iterable[ScanResult]) -> Iterator[ScanResult]:
    return (each._replace(path=each.path.removeprefix(root)) for each in results)


def _roots(before: set[str], after: set[str], changed: set[str]) -> tuple[str, str]:
    """The folder that each side was scanned in: the pair under which most files are the same."""
    earlier, later = _possible_roots(before, changed), _possible_roots(after, changed)

    def fit(roots: tuple[str, str]) -> tuple[int, int]:
        return len(earlier[roots[0]] & later[roots[1]]), len(later[roots[1]] & changed)

    return max(product(earlier, later), key=fit)


def _possible_roots(paths: set[str], changed: set[str]) -> dict[str, set[str]]:
    """Each with the paths below it, shortest first. A changed file's own folders are no part of a root."""
    levels = zip(*(path.split("/", _DEEPEST)[:-1] for path in paths), strict=False)
    shared = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
    roots = {}
    for depth in range(len(shared) + 1):
        root = "".join(f"{folder}/" for folder in shared[:depth])
        roots[root] = {path.removeprefix(root) for path in paths}
        if roots[root] & changed:
            break
    return roots
