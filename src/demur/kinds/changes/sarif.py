"""Reads SARIF 2.1.0. A log of a scan that did not finish is an error, and never an empty list."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import unquote

import msgspec
from msgspec import Struct, field

from demur.core.errors import InputError

MAX_SARIF = 200 << 20

_KUBERNETES_NAME = re.compile(r"^(?:kind| {1,4}name(?:space)?): .*", re.MULTILINE)
_ABSOLUTE = re.compile(r"/|[A-Za-z][\w+.-]*:")
_MOST_BASES = 32

T = TypeVar("T")


class ScanResult(NamedTuple):
    tool: str
    rule: str
    path: str
    line: int
    message: str
    subject: str
    """Tells one resource from another without line numbers, which shift."""


class ScanWarning(NamedTuple):
    """About the scan itself, such as a file that was skipped."""

    message: str
    paths: tuple[str, ...]


class Run(NamedTuple):
    tool: str
    results: list[ScanResult]
    warnings: list[ScanWarning]


class _Text(Struct):
    text: str = ""


class _Region(Struct, rename="camel"):
    start_line: int = 1
    snippet: _Text | None = None


class _Address(Struct, rename="camel"):
    uri: str = ""
    uri_base_id: str = ""
    index: int = -1


class _Artifact(Struct):
    location: _Address = field(default_factory=_Address)


class _Physical(Struct, rename="camel"):
    artifact_location: _Address = field(default_factory=_Address)
    region: _Region = field(default_factory=_Region)


class _Logical(Struct, rename="camel"):
    name: str = ""
    fully_qualified_name: str = ""
    index: int = -1


class _Location(Struct, rename="camel"):
    physical_location: _Physical = field(default_factory=_Physical)
    logical_locations: list[_Logical] = []


class _Index(Struct):
    index: int = -1


class _Reference(Struct, rename="camel"):
    id: str = ""
    guid: str = ""
    index: int = -1
    tool_component: _Index = field(default_factory=_Index)


class _Result(Struct, rename="camel"):
    message: _Text
    rule_id: str = ""
    rule_index: int = -1
    rule: _Reference = field(default_factory=_Reference)
    kind: str = "fail"
    baseline_state: str = ""
    locations: list[_Location] = []


class _Configuration(Struct):
    level: str = "warning"


class _Descriptor(Struct, rename="camel"):
    id: str = ""
    default_configuration: _Configuration = field(default_factory=_Configuration)


class _Component(Struct):
    name: str
    rules: list[_Descriptor] | None = None
    notifications: list[_Descriptor] = []


class _Tool(Struct):
    driver: _Component
    extensions: list[_Component] = []


class _Notification(Struct):
    message: _Text = field(default_factory=_Text)
    level: str = ""
    descriptor: _Reference = field(default_factory=_Reference)
    locations: list[_Location] = []


class _Invocation(Struct, rename="camel"):
    execution_successful: bool = True
    exit_signal_name: str = ""
    process_start_failure_message: str = ""
    tool_execution_notifications: list[_Notification] = []
    tool_configuration_notifications: list[_Notification] = []


class _Run(Struct, rename="camel"):
    tool: _Tool
    results: list[_Result] | None = None
    invocations: list[_Invocation] = []
    artifacts: list[_Artifact] = []
    logical_locations: list[_Logical] = []
    original_uri_base_ids: dict[str, _Address] = {}


class _Log(Struct):
    runs: list[_Run]


def read_sarif(path: Path) -> list[Run]:
    try:
        if path.stat().st_size > MAX_SARIF:
            raise InputError(f"larger than the limit of {MAX_SARIF >> 20} MiB")
        runs = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=_Log).runs
        if not runs or not all(map(_finished, runs)):
            raise InputError("the scan did not finish")
        return [
            Run(run.tool.driver.name, list(_results(run)), list(_notices(run, "warning"))) for run in runs
        ]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a SARIF log: {error}") from error


def _finished(run: _Run) -> bool:
    # Absent results mean that the tool never ran; only an empty list means that it found nothing.
    # A notification of an error fails the run, whatever `executionSuccessful` says.
    return (
        run.results is not None
        and not any(_notices(run, "error"))
        and all(
            each.execution_successful and not (each.exit_signal_name or each.process_start_failure_message)
            for each in run.invocations
        )
    )


def _notices(run: _Run, level: str) -> Iterator[ScanWarning]:
    for invocation in run.invocations:
        for each in invocation.tool_execution_notifications + invocation.tool_configuration_notifications:
            if (each.level or _default_level(run, each.descriptor)) == level:
                paths = (_path(run, place.physical_location.artifact_location) for place in each.locations)
                yield ScanWarning(each.message.text or each.descriptor.id, tuple(filter(None, paths)))


def _default_level(run: _Run, reference: _Reference) -> str:
    known = _component(run, reference).notifications
    named = next((each for each in known if each.id == reference.id), _Descriptor())
    return (_at(known, reference.index) or named).default_configuration.level


def _results(run: _Run) -> Iterator[ScanResult]:
    for result in run.results or ():
        # An absent result is one that an earlier scan had, and this one does not.
        if result.kind not in ("pass", "notApplicable") and result.baseline_state != "absent":
            location = result.locations[0] if result.locations else _Location()
            place, rule = location.physical_location, _rule(run, result)
            path = _path(run, place.artifact_location)
            code = place.region.snippet.text.strip() if place.region.snippet else ""
            subject = _subject(code) or _logical_name(run, location)
            if not (rule and (path or subject)):  # Or results that name nothing would all cancel out.
                subject += result.message.text
            yield ScanResult(
                run.tool.driver.name, rule, path, place.region.start_line, result.message.text, subject
            )


def _rule(run: _Run, result: _Result) -> str:
    if named := result.rule_id or result.rule.id:
        return named
    rule = _at(_component(run, result.rule).rules or [], max(result.rule_index, result.rule.index))
    return rule.id if rule else result.rule.guid


def _component(run: _Run, reference: _Reference) -> _Component:
    return _at(run.tool.extensions, reference.tool_component.index) or run.tool.driver


def _path(run: _Run, address: _Address) -> str:
    if not address.uri and (artifact := _at(run.artifacts, address.index)):
        address = artifact.location
    uri = address.uri
    # An absolute base is where the checkout was, which differs between the sides.
    for _ in range(_MOST_BASES):
        base = run.original_uri_base_ids.get(address.uri_base_id)
        if base is None or _ABSOLUTE.match(base.uri):
            break
        uri, address = base.uri + uri, base
    return unquote(uri).removeprefix("file://").removeprefix("./").lstrip("/")


def _logical_name(run: _Run, location: _Location) -> str:
    for each in location.logical_locations:
        named = each if each.fully_qualified_name else _at(run.logical_locations, each.index) or each
        return named.fully_qualified_name or named.name
    return ""


def _subject(code: str) -> str:
    """The first line of the code shown or, since Kubernetes objects all start alike, their kind and name."""
    if code.startswith(("apiVersion:", "kind:", "---")):
        return " ".join(_KUBERNETES_NAME.findall(code.partition("\nspec:")[0]))
    return " ".join(code.partition("\n")[0].split())


def _at(items: Sequence[T], index: int) -> T | None:
    """SARIF writes -1 for no index."""
    if index >= len(items):
        raise InputError(f"not a SARIF log: index {index} refers to nothing")
    return items[index] if index >= 0 else None
