"""Runs Checkov on both sides of the files that it understands."""

import re
import secrets
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec
from msgspec import Struct

from demur.kinds.changes.diff import FileChange
from demur.kinds.changes.paths import is_documentation
from demur.kinds.changes.programs import ScanError, find_program, output_of
from demur.kinds.changes.sarif import ScanResult
from demur.kinds.changes.scans import Gap, Scans, new_results

NAME = "Checkov"

_OPTIONS = ("--directory", ".", "--skip-download", "--soft-fail", "--compact", "--output", "json")
_VARIABLES = {
    "CKV_SKIP_PACKAGE_UPDATE_CHECK": "true",
    "CKV_IGNORE_HIDDEN_DIRECTORIES": "false",
    "DOWNLOAD_EXTERNAL_MODULES": "false",
}
# Helm, Kustomize and Serverless are left out: Checkov would run programs or read files that the change names.
_BY_NAME = [
    (re.compile(r".*\.tf"), "terraform", "{}.tf"),
    (re.compile(r".*\.tf\.json"), "terraform_json", "{}.tf.json"),
    (re.compile(r".*\.bicep"), "bicep", "{}.bicep"),
    (re.compile(r"\.github/workflows/[^/]*\.ya?ml"), "github_actions", ".github/workflows/{}.yml"),
    (
        re.compile(r"(?:.*[/.])?(?:docker|container)file(?:\.(?!(?:dockerignore|py|go|[jt]s|json)$)[\w-]+)?"),
        "dockerfile",
        "{}.Dockerfile",
    ),
]
_BY_CONTENT = {
    "cloudformation": re.compile(r"""\bType["']?\s*:\s*["']?AWS::|\bAWS::\w+::\w"""),
    "arm": re.compile(r"schema\.management\.azure\.com/[^\s\"]{0,80}deploymentTemplate", re.IGNORECASE),
    "kubernetes": re.compile(r"""\bapiVersion["']?\s*:"""),
}
_FROM = re.compile(r"^[ \t\ufeff]*FROM\b", re.IGNORECASE | re.MULTILINE)
_DATA = {".yaml": ".yaml", ".yml": ".yaml", ".json": ".json", ".template": ".yaml"}

# Every way to skip a check names the vendor. A mention of Helm's values, even in a comment, skips the file.
_SUPPRESSION = re.compile(r"""(?:checkov|bridgecrew|cortex)(?=:skip|\.io/skip|["']?\s*:\s)""")
_HELM = re.compile(r"(\{\{-?\s*\.)(?=Release\.|Values\.)")
_LOCAL_MODULE = re.compile(r"""(\bsource"?\s*[=:]\s*")((?:\.\.?/|/|[A-Za-z]:\\)[^"\n]*)""")
# Checkov is silent about a manifest that it cannot parse, but always has a check for these.
_ALWAYS_CHECKED = re.compile(
    r"""(?:^|")kind["']?\s*:\s*["']?(?:Pod|Deployment|DaemonSet|StatefulSet|ReplicaSet|Job|CronJob)\b"""
    r"""|^kind: *["']?(?:Cluster)?Role(?:Binding)?\b""",
    re.MULTILINE,
)


class _Check(Struct):
    check_id: str
    check_name: str
    file_path: str
    resource: str | None = None
    file_line_range: list[int | None] | None = None


class _Results(Struct):
    passed_checks: list[_Check]
    failed_checks: list[_Check]
    skipped_checks: list[_Check]
    parsing_errors: list[str]


class _Report(Struct):
    results: _Results | None = None
    checkov_version: str = ""
    """Stands alone when there was nothing to check."""


class _Copy(NamedTuple):
    path: str
    frameworks: list[str]
    text: str


def scan(files: Sequence[FileChange], seconds: float) -> Scans | None:
    """None if no file is of its kinds, or it is not installed."""
    # Names are ours, so that none can escape the folder, be taken for settings, or be one that Checkov ignores.
    folders: defaultdict[PurePosixPath, str] = defaultdict(lambda: secrets.token_hex(8))
    before: dict[str, _Copy] = {}
    after: dict[str, _Copy] = {}
    unread = []
    for number, file in enumerate(files):
        for frameworks, pattern in _kinds(file):
            name = f"{folders[PurePosixPath(file.path).parent]}/{pattern.format(f'file{number}')}"
            if file.before and file.old_path == file.path:
                before[name] = _Copy(file.path, frameworks, file.before)
            if file.new_path and (file.after is None or file.binary or file.new_mode == "120000"):
                unread.append(file.path)
            elif file.after:
                after[name] = _Copy(file.path, frameworks, file.after)
    if not (after or unread):
        return None
    advice = "it needs the whole file as text, and a bare diff shows only part"
    gaps = [Gap(f"{NAME} did not scan {path}: {advice}", path) for path in dict.fromkeys(unread)]
    try:
        if (program := find_program("checkov")) is None:
            return None
        if not after:
            return Scans([], [], gaps)
        # Apart, since Checkov links resources across files: the old side must not excuse the new.
        with ThreadPoolExecutor() as pool:
            (old, _), (current, unparsed) = pool.map(
                lambda side: _scan_side(program, side, seconds), (before, after)
            )
    except ScanError as error:
        return Scans([], [], [Gap(f"{NAME} {error}")])
    gaps += [Gap(f"{NAME} could not parse {path}", path) for path in unparsed]
    return Scans([NAME], new_results(old, current), gaps)


def _kinds(file: FileChange) -> Iterator[tuple[list[str], str]]:
    """Checkov's names for the languages that it may be in, and the pattern of a file name that Checkov reads."""
    if is_documentation(file.path):
        return
    path, text = file.path.lower(), "\n".join([file.before or "", file.after or "", *file.lines])
    for name, framework, pattern in _BY_NAME:
        if name.fullmatch(path) and (framework != "dockerfile" or file.after is None or _FROM.search(text)):
            yield [framework], pattern
            if framework != "dockerfile":  # `app.dockerfile.yaml` may be a manifest too.
                return
    if (suffix := _DATA.get(PurePosixPath(path).suffix)) is None:
        return
    # Every one that fits, or a comment could pass a file off as another kind.
    frameworks = [framework for framework, mark in _BY_CONTENT.items() if mark.search(text)]
    # A few lines of YAML do not show that it is of none.
    if frameworks or (file.after is None and suffix == ".yaml"):
        yield frameworks, "{}" + suffix


def _scan_side(
    program: Path, copies: Mapping[str, _Copy], seconds: float
) -> tuple[list[ScanResult], list[str]]:
    """Its results, and the paths that it could not parse."""
    if not copies:
        return [], []
    frameworks = sorted({each for copy in copies.values() for each in copy.frameworks})
    command = [str(program), *_OPTIONS, "--framework", *frameworks]
    try:
        with tempfile.TemporaryDirectory(prefix="demur-scan-") as folder:
            for name, copy in copies.items():
                (target := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(_defused(copy).encode(errors="replace"))
            reports = _reports(output_of(command, Path(folder), _VARIABLES, seconds))
    except OSError as error:
        raise ScanError(f"could not be given the files: {error.strerror}") from error
    checked = {
        check.file_path.lstrip("/") for each in reports for check in each.passed_checks + each.failed_checks
    }
    broken = {Path(path).name for each in reports for path in each.parsing_errors}
    unparsed = [
        copy.path
        for name, copy in copies.items()
        if Path(name).name in broken or (name not in checked and _is_always_checked(copy))
    ]
    return sorted(_results(reports, copies), key=lambda each: (each.path, each.line, each.rule)), unparsed


def _is_always_checked(copy: _Copy) -> bool:
    if "kubernetes" in copy.frameworks:
        return _ALWAYS_CHECKED.search(copy.text) is not None
    return copy.frameworks in (["dockerfile"], ["github_actions"])


def _defused(copy: _Copy) -> str:
    """With the same lines, but nothing that tells Checkov to skip a check or to read another folder."""
    text = _HELM.sub(r"\1_", _SUPPRESSION.sub("ignored", copy.text))
    return _LOCAL_MODULE.sub(_nowhere, text) if copy.frameworks[0].startswith("terraform") else text


def _nowhere(source: re.Match[str]) -> str:
    """Nothing is cut out, since that could move the end of a string or a comment."""
    return f"{source[1]}./not-loaded{source[2].replace('..', '__')}"


def _reports(output: bytes) -> list[_Results]:
    """JSON and not SARIF, in which Checkov leaves out the files that it could not parse."""
    try:
        decoded = msgspec.json.decode(output, type=list[_Report] | _Report)
    except (ValueError, RecursionError):
        decoded = []
    reports: list[_Report] = decoded if isinstance(decoded, list) else [decoded]
    if not reports or not all(each.results or each.checkov_version for each in reports):
        raise ScanError("did not write the report that was asked for")
    return [each.results for each in reports if each.results]


def _results(reports: Sequence[_Results], copies: Mapping[str, _Copy]) -> Iterator[ScanResult]:
    for report in reports:
        # A check is skipped only through a spelling that was not defused, so it counts as failed.
        for check in report.failed_checks + report.skipped_checks:
            if (copy := copies.get(check.file_path.lstrip("/"))) is None:
                raise ScanError("reported on a file that it was not given")
            line = max((check.file_line_range or [1])[0] or 1, 1)
            yield ScanResult(NAME, check.check_id, copy.path, line, check.check_name, check.resource or "")
