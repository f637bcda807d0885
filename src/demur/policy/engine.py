"""Loads, validates and asks a Cedar policy."""

import json
from collections.abc import Hashable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import cedarpy

from demur.core.case import Case
from demur.core.errors import ConfigurationError
from demur.core.hearing import Circumstances, Ruling
from demur.policy.facts import ATTRIBUTES, CIRCUMSTANCES, tag, to_cedar

DEFAULT_POLICY = Path(__file__).with_name("default.cedar")
SCHEMA = Path(__file__).with_name("schema.cedarschema")

_GATE = {"type": "Gate", "id": "demur"}
_CASE = {"type": "Case", "id": "case"}
_REQUESTS = [
    {"principal": _GATE, "action": {"type": "Action", "id": action}, "resource": _CASE, "context": {}}
    for action in ("proceed", "automate", "unattended")
]


class Policy:
    def __init__(self, text: str, name: str = "policy") -> None:
        self.text = text
        try:
            self._rules = cedarpy.PolicySet.from_str(text)
            tree = json.loads(cedarpy.policies_to_json_str(text))
        except (ValueError, RecursionError) as error:
            raise ConfigurationError(f"{name}: not valid Cedar: {_one_line(error)}") from error
        if tree["templates"]:
            raise ConfigurationError(f"{name}: a rule with ?principal or ?resource would never apply")
        self._names = {
            key: rule.get("annotations", {}).get("id") or key for key, rule in tree["staticPolicies"].items()
        }
        validation = cedarpy.validate_policies(text, SCHEMA.read_text(encoding="utf-8"))
        if not validation.validation_passed:
            first = validation.errors[0]
            rule = self._names.get(first.policy_id, first.policy_id)
            raise ConfigurationError(f"{name}: rule {rule}: {_one_line(first.error)}")

        # Cedar is asked only about the facts that the rules mention, so most cases repeat a question.
        nodes = list(_nodes(tree))
        mentioned = {attribute for node in nodes for attribute in _attributes(node)}
        self._attributes = sorted(mentioned & ATTRIBUTES.keys())
        self.circumstances = sorted(mentioned & CIRCUMSTANCES.keys())
        """The names of those that it asks about; the gate need not work out any others."""
        self._tags = sorted({_tag_name(node["hasTag"], name) for node in nodes if "hasTag" in node})
        self._ask = lru_cache(maxsize=8192)(self._ask_cedar)

    @classmethod
    def load(cls, path: Path | None = None) -> Self:
        path = path or DEFAULT_POLICY
        try:
            return cls(path.read_text(encoding="utf-8-sig"), str(path))
        except OSError as error:
            raise ConfigurationError(f"{path}: {error.strerror}") from error
        except UnicodeError as error:
            raise ConfigurationError(f"{path}: not UTF-8 text") from error

    def rule_on(self, case: Case, circumstances: Circumstances | None = None) -> Ruling:
        attributes = tuple([ATTRIBUTES[name](case) for name in self._attributes])
        if self.circumstances:
            known = circumstances or Circumstances()
            attributes += tuple([CIRCUMSTANCES[name](known) for name in self.circumstances])
        return self._ask(attributes, tuple([tag(case, field) for field in self._tags]))

    def _ask_cedar(self, attributes: tuple[Hashable, ...], tags: tuple[Hashable, ...]) -> Ruling:
        entity = {
            "uid": _CASE,
            "attrs": _present(self._attributes + self.circumstances, attributes),
            "tags": _present(self._tags, tags),
            "parents": [],
        }
        proceed, automate, unattended = answers = cedarpy.is_authorized_batch(
            _REQUESTS, self._rules, [entity]
        )
        # Cedar skips a rule that errors, so a broken forbid would stop forbidding. Report it instead.
        errors = {_one_line(error) for answer in answers for error in answer.diagnostics.errors}
        if not errors and any(answer.decision is cedarpy.Decision.NoDecision for answer in answers):
            errors.add("Cedar reached no decision")
        return Ruling(
            forbidden_by=() if proceed.allowed else self._deciders(proceed),
            permitted_by=self._deciders(proceed) if proceed.allowed else (),
            automated_by=self._deciders(automate) if automate.allowed else (),
            withheld_by=() if unattended.allowed else self._deciders(unattended),
            errors=tuple(sorted(errors)),
        )

    def _deciders(self, answer: cedarpy.AuthzResult) -> tuple[str, ...]:
        return tuple(sorted(self._names[key] for key in answer.diagnostics.reasons))


def _present(names: list[str], values: tuple[Hashable, ...]) -> dict[str, object]:
    return {name: to_cedar(value) for name, value in zip(names, values, strict=True) if value is not None}


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)


def _attributes(node: dict[str, Any]) -> list[str]:
    attribute = node.get("attr", [])
    return [attribute] if isinstance(attribute, str) else list(attribute)


def _tag_name(has_tag: dict[str, Any], policy: str) -> str:
    name = has_tag["right"].get("Value")
    if not isinstance(name, str):
        raise ConfigurationError(f"{policy}: hasTag needs a field name in quotes")
    return name


def _one_line(error: object) -> str:
    return " ".join(str(error).split())
