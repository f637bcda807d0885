"""What a scanner reports after a change that it did not before."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from demur.core.errors import InputError

MAX_SARIF = 200 << 20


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
    """Tells one resource from another without line numbers, which shift: the first line of the code shown."""


class Scans(NamedTuple):
    tools: list[str]
    new: list[ScanResult]


def compare_scans(before: Sequence[Path], after: Sequence[Path], paths: Sequence[str] = ()) -> Scans:
    """`paths` are those of the change. A suppressed result still counts: the author wrote the suppression."""
    earlier, later = ([run for path in side for run in _read(path)] for side in (before, after))
    tools = {run.tool.driver.name for run in later}
    if missing := {run.tool.driver.name for run in earlier} - tools:
        raise InputError(f"there is a scan by {min(missing)} before the change, but none after it")
    known = Counter(_identity(result, paths) for result in _results(earlier))
    new = []
    for result in _results(later):
        known[key := _identity(result, paths)] -= 1
        if known[key] < 0:
            new.append(result._replace(path=key[2]))
    return Scans(sorted(tools), new)


def _identity(result: ScanResult, paths: Sequence[str]) -> tuple[str, str, str, str]:
    # The two sides are often scanned in different folders, so a changed file is known by its own path.
    within = [path for path in paths if f"/{result.path}".endswith(f"/{path}")]
    return result.tool, result.rule, max(within, key=len, default=result.path), result.subject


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
                yield ScanResult(
                    tool=run.tool.driver.name,
                    rule=result.rule_id or (result.rule.id if result.rule else ""),
                    path=unquote(place.artifact_location.uri)
                    .removeprefix("file://")
                    .removeprefix("./")
                    .lstrip("/"),
                    line=place.region.start_line,
                    message=result.message.text,
                    subject=" ".join(code.partition("\n")[0].split()),
                )
