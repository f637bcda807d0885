"""Reads `terraform show -json`. What a plan marks sensitive goes no further than this module."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from demur.core.case import Case
from demur.core.errors import InputError
from demur.core.findings import Code, Finding
from demur.files.reading.fields import encodable
from demur.kinds.changes import fields
from demur.kinds.changes.cases import change_case
from demur.kinds.changes.diff import FileChange

_HIDDEN = "(sensitive)"
_SHORTEST_SECRET = 4
_SECRET_PIECE = 64
_LONGEST_PATH = 1000
_IDLE = (["no-op"], ["read"])
_KNOWN_ACTIONS = frozenset({"no-op", "read", "create", "update", "delete", "forget"})
# Data sources that act when they are read. Even a GET can carry a secret away in its address.
_ACTING_SOURCE = re.compile(
    r"external|shell_script|(?:\w+_)?(?:https?|terracurl|curl|restapi|graphql)(?:_\w+)?"
    r"|\w+_(?:invocation|invoke|command|exec|resource_action)"
)
_STREAM = re.compile(r'^(?:\[?\{.{0,4000}?|\s{1,8})"@module": ?"(?:terraform|tofu)\.ui"', re.MULTILINE)
_PRINTED = re.compile(
    r"^(?:Terraform|OpenTofu) (?:will perform the following|used the selected)", re.MULTILINE
)
_LOG_SUFFIXES = ("", ".json", ".jsonl", ".ndjson", ".txt", ".log", ".out", ".plan")


class _Change(Struct):
    actions: list[str]
    before: Any = None
    after: Any = None
    after_unknown: Any = False
    before_sensitive: Any = False
    after_sensitive: Any = False
    importing: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        self.actions = [*map(encodable, self.actions)]


class _Resource(Struct):
    address: str
    type: str
    change: _Change
    name: str = ""
    previous_address: str | None = None

    def __post_init__(self) -> None:
        self.address, self.type = encodable(self.address), encodable(self.type)

    @property
    def moved(self) -> bool:
        return self.previous_address not in (None, "", self.address)

    @property
    def actions(self) -> list[str]:
        """Terraform gives a move or an import beside the actions, which may then be only `no-op`."""
        own = [] if self.change.actions in _IDLE else self.change.actions
        return own + ["move"] * self.moved + ["import"] * (self.change.importing is not None)

    @property
    def heading(self) -> str:
        said = [each for each in self.change.actions if each != "no-op"]
        if self.moved:
            said.append(f"moved from {self.previous_address}")
        if (source := self.change.importing) is not None:
            identity = source.get("id") or (source.get("identity") and json.dumps(source["identity"]))
            said.append(f"import of {identity or '(known after apply)'}")
        return " and ".join(said)


class _Invocation(Struct):
    address: str


class _Variable(Struct):
    value: Any = None


class _Plan(Struct):
    format_version: str
    planned_values: dict[str, Any]
    """Required, since a state file has the same outer fields but no plan."""
    resource_changes: list[_Resource] = []
    output_changes: dict[str, _Change] = {}
    action_invocations: list[_Invocation] = []
    variables: dict[str, _Variable] = {}
    configuration: dict[str, Any] = {}
    errored: bool = False


class _Scrubber:
    """Replaces secrets, overlapping ones included, in time that grows with neither their number nor length."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = {
            spelling[start : start + _SECRET_PIECE]
            if start + _SECRET_PIECE < len(spelling)
            else spelling[-_SECRET_PIECE:]
            for each in secrets
            for spelling in (each, json.dumps(each)[1:-1])
            for start in range(0, len(spelling), _SECRET_PIECE)
        }
        self._lengths = defaultdict(set)
        for secret in self._secrets:
            self._lengths[secret[:_SHORTEST_SECRET]].add(len(secret))

    def __call__(self, text: str) -> str:
        kept: list[str] = []
        done = 0
        for start in range(len(text) if self._secrets else 0):
            for length in self._lengths.get(text[start : start + _SHORTEST_SECRET], ()):
                if done < start + length <= len(text) and text[start : start + length] in self._secrets:
                    if start > done or not kept:
                        kept += [text[done:start], _HIDDEN]
                    done = start + length
        return "".join(kept) + text[done:]


def refuse_plan_log(text: str, suffix: str) -> None:
    """Read as a plain file, what `terraform plan` prints would seem to policy to change no resource."""
    if suffix in _LOG_SUFFIXES and (_STREAM.search(text) or _PRINTED.search(text)):
        raise InputError("a log of `terraform plan`; give the output of `terraform show -json PLAN` instead")


def plan_case(document: dict[str, Any], message: str) -> Case:
    """Each resource or output is shown as a diff of its attributes, under its address."""
    try:
        plan = msgspec.convert(document, _Plan)
        if plan.errored or plan.format_version.partition(".")[0] not in ("0", "1"):
            raise InputError("the plan did not finish, or is in a format newer than 1.x")
        resources = [each for each in plan.resource_changes if each.actions]
        # A read that is listed was put off until applying, so it is shown too, though it changes nothing.
        changes = [
            (each.address, each.heading, each.change) for each in plan.resource_changes if each.heading
        ]
        changes += [
            (f"output.{encodable(name)}", " and ".join(each.actions), each)
            for name, each in plan.output_changes.items()
            if each.actions not in _IDLE
        ]
        scrub = _Scrubber(_secrets(plan))
        diffs = [_as_diff(*each, scrub) for each in changes]
        unshown = [(diff.path, "sets a value that is hidden as sensitive") for diff, hides in diffs if hides]
        unshown += [(scrub(address), what) for address, what in _side_effects(plan, resources)]
        # Of the whole plan, so that an approval is also bound to what is hidden.
        digest = hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
    except msgspec.ValidationError as error:
        raise InputError(f"malformed plan: {error}") from error
    except (RecursionError, AttributeError, TypeError, UnicodeError) as error:
        raise InputError("malformed plan: it is nested too deeply, or not as Terraform writes it") from error
    facts = {
        fields.PLAN_ACTION: sorted({action for each in resources for action in each.actions}),
        fields.RESOURCE_TYPE: sorted({each.type for each in resources}),
        fields.UNSHOWN: [digest],
    }
    findings = [Finding(Code.OPAQUE_CHANGE, f"{address} {what}", address, 1) for address, what in unshown]
    return change_case(fields.PLAN, [diff for diff, _ in diffs], message, facts, findings)


def _side_effects(plan: _Plan, changed: list[_Resource]) -> Iterator[tuple[str, str]]:
    """Each address at which applying the plan would do something that its diff leaves out, and what."""
    provisioned = set(_provisioned(plan.configuration.get("root_module", {})))
    for each in changed:
        if (each.type, each.name) in provisioned and {"create", "delete"} & set(each.change.actions):
            yield each.address, "has a provisioner, whose commands are not shown"
        if "forget" in each.change.actions:
            yield each.address, "would be forgotten: left running, where no later plan shows it"
        if not _KNOWN_ACTIONS.issuperset(each.change.actions):
            yield each.address, "has an action that demur does not know"
    for action in plan.action_invocations:
        yield encodable(action.address), "is an action that applying would run, and is not shown"
    for each in plan.resource_changes:
        if each.change.actions == ["read"] and _ACTING_SOURCE.fullmatch(each.type):
            yield each.address, "would run a program or send a request when the plan is applied"


def _provisioned(module: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for resource in module.get("resources", ()):
        if resource.get("provisioners"):
            yield resource.get("type"), resource.get("name")
    for call in module.get("module_calls", {}).values():
        yield from _provisioned(call.get("module", {}))


def _secrets(plan: _Plan) -> Iterator[str]:
    """Terraform does not mark every copy of a sensitive value, so each is also removed wherever it recurs."""
    marked = []
    for change in (*(each.change for each in plan.resource_changes), *plan.output_changes.values()):
        marked += [(change.before, change.before_sensitive), (change.after, change.after_sensitive)]
    declared = plan.configuration.get("root_module", {}).get("variables", {})
    marked += [(each.value, declared.get(name, {}).get("sensitive")) for name, each in plan.variables.items()]
    for value, marks in marked:
        for _, leaf, sensitive in _leaves(value, marks):
            if sensitive:
                texts = (str(each) for _, each, _ in _leaves(leaf, None) if not isinstance(each, bool))
                yield from (text for text in texts if len(text) >= _SHORTEST_SECRET)


def _leaves(value: Any, marks: Any, path: str = "") -> Iterator[tuple[str, Any, bool]]:
    """Each value by path, and whether it is marked. A marked block is one leaf, since its keys may be secret."""
    if len(path) > _LONGEST_PATH:
        raise InputError(f"malformed plan: an attribute's path is longer than {_LONGEST_PATH:,} characters")
    if isinstance(value, dict) and isinstance(marks or {}, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (marks or {}).get(key), f"{path}.{key}" if path else key)
    elif isinstance(value, list) and isinstance(marks or [], list):
        for index, inner in enumerate(value):
            yield from _leaves(inner, marks[index] if index < len(marks or []) else None, f"{path}[{index}]")
    elif value is not None:
        yield path or "value", value, bool(marks)


def _as_diff(address: str, heading: str, change: _Change, scrub: _Scrubber) -> tuple[FileChange, bool]:
    """The attributes as a diff, and whether any new value is hidden in it."""
    before = list(_leaves(change.before, change.before_sensitive))
    after = list(_leaves(change.after, change.after_sensitive))
    # Terraform hides both sides if either is marked.
    marked = {path for path, _, sensitive in before + after if sensitive}

    def line(path: str, value: Any, changed: bool = False) -> str:
        holders = (path[: step.start()] for step in re.finditer(r"[.\[]|\Z", path))
        if holder := next((each for each in holders if each in marked), ""):
            path, shown = holder, _HIDDEN
        elif value is None:
            shown = "(known after apply)"
        else:
            shown = json.dumps(scrub(value)) if isinstance(value, str) else scrub(json.dumps(value))
        text = f"{json.dumps(scrub(path))[1:-1]} = {shown}"
        return text + " (changed)" * (changed and _HIDDEN in text)

    earlier = {path: value for path, value, _ in before}
    old = {line(path, value) for path, value, _ in before}
    new = {line(path, value, earlier.get(path, value) != value) for path, value, _ in after}
    hides = any(_HIDDEN in each for each in new - old)
    new |= {line(path, None) for path, unknown, _ in _leaves(change.after_unknown, None) if unknown}
    signs = dict.fromkeys(old, "-") | {each: " " if each in old else "+" for each in new}
    order = sorted(signs, key=lambda each: (each.partition(" = ")[0], signs[each] == "+", each))
    lines = [f"@ {json.dumps(scrub(heading))[1:-1]}", *(signs[each] + each for each in order)]
    return FileChange(scrub(address), scrub(address), lines=lines), hides
