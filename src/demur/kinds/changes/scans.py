"""What a scanner reports after a change that it did not before."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product, takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from demur.core.errors import InputError

MAX_SARIF = 200 << 20

_DEEPEST = 32
_KUBERNETES_NAME = re.compile(r"^(?:kind| {1,4}name(?:space)?): .*", re.MULTILINE)


class _Text(Struct):
    text: str = ""


class _Region(Struct, rename="camel"):
    start_line: int = 1
    snippet: _Text | None = None


class _Artifact(Struct, rename="camel"):
    uri: str = ""


class _Physical(Struct, rename="camel"):
    artifact_location: _Artifact = msgspec.field(default_factory=_Artifact)
    region: _Region = msgspec.field(default_factory=_Region)


class _Location(Struct, rename="camel"):
    physical_location: _Physical = msgspec.field(default_factory=_Physical)


class _Reference(Struct):
    id: str = ""


class _Result(Struct, rename="camel"):
    message: _Text
    rule_id: str = ""
    rule: _Reference | None = None
    kind: str = "fail"
    locations: list[_Location] = []


class _Driver(Struct):
    name: str


class _Tool(Struct):
    driver: _Driver


class _Invocation(Struct, rename="camel"):
    execution_successful: bool = True


class _Run(Struct):
    tool: _Tool
    results: list[_Result] | None = None
    invocations: list[_Invocation] = []


class _Log(Struct):
    runs: list[_Run]


class ScanResult(NamedTuple):
    tool: str
    rule: str
    path: str
    line: int
    message: str
    subject: str
    """Tells one resource from another without line numbers, which shift."""


class Scans(NamedTuple):
    tools: list[str]
    new: list[ScanResult]


def compare_scans(before: Sequence[Path], after: Sequence[Path], paths: Sequence[str] = ()) -> Scans:
    """`paths` are those of the change. A suppressed result still counts: the author wrote the suppression."""
    earlier, later = ([run for path in side for run in _read(path)] for side in (before, after))
    tools = {run.tool.driver.name for run in later}
    if missing := {run.tool.driver.name for run in earlier} - tools:
        raise InputError(f"there is a scan by {min(missing)} before the change, but none after it")
    old, current, changed = list(_results(earlier)), list(_results(later)), set(paths)
    old_root, root = _roots({each.path for each in old}, {each.path for each in current}, changed)
    known = Counter((each.tool, each.rule, each.path.removeprefix(old_root), each.subject) for each in old)
    new = []
    for result in current:
        path = result.path.removeprefix(root)
        known[key := (result.tool, result.rule, path, result.subject)] -= 1
        if known[key] < 0:
            new.append(result._replace(path=path))
    return Scans(sorted(tools), new)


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


def _subject(code: str) -> str:
    """The first line of the code shown or, since Kubernetes objects all start alike, their kind and name."""
    if code.startswith(("apiVersion:", "kind:", "---")):
        return " ".join(_KUBERNETES_NAME.findall(code.partition("\nspec:")[0]))
    return " ".join(code.partition("\n")[0].split())


def _read(path: Path) -> list[_Run]:
    try:
        if path.stat().st_size > MAX_SARIF:
            raise InputError(f"{path}: larger than the limit of {MAX_SARIF >> 20} MiB")
        runs = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=_Log).runs
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a SARIF log: {error}") from error
    # In SARIF, absent results mean that the tool never ran; only an empty list means that it found nothing.
    if not runs or any(
        run.results is None or not all(i.execution_successful for i in run.invocations) for run in runs
    ):
        raise InputError(f"{path}: the scan did not finish")
    return runs


def _results(runs: list[_Run]) -> Iterator[ScanResult]:
    for run in runs:
        for result in run.results or ():
            if result.kind not in ("pass", "notApplicable"):
                place = result.locations[0].physical_location if result.locations else _Physical()
                code = place.region.snippet.text.strip() if place.region.snippet else ""
                uri = unquote(place.artifact_location.uri)
                yield ScanResult(
                    tool=run.tool.driver.name,
                    rule=result.rule_id or (result.rule.id if result.rule else ""),
                    path=uri.removeprefix("file://").removeprefix("./").lstrip("/"),
                    line=place.region.start_line,
                    message=result.message.text,
                    subject=_subject(code),
                )
