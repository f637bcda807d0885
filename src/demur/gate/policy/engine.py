"""Loads, validates and asks a Cedar policy."""

import json
import re
from collections.abc import Hashable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import cedarpy
from msgspec.structs import replace

from demur import kinds
from demur.core.case import Case
from demur.core.decision import LedgerFacts, PolicyResult
from demur.core.errors import ConfigurationError
from demur.core.kind import Kind
from demur.gate.policy.facts import (
    ADDRESSES,
    ATTRIBUTES,
    LEDGER_FACTS,
    PARTIES,
    Claimed,
    Spellings,
    believed,
    names_a_party,
    to_cedar,
)
from demur.kinds.interface import Facts, unlisted

DEFAULT_POLICY = Path(__file__).with_name("default.cedar")
SCHEMA = Path(__file__).with_name("schema.cedarschema")

_EMPTY: dict[str, Hashable] = {"Set<String>": frozenset(), "String": "", "Bool": False}
_OTHERWISE = {
    name: _EMPTY[form]
    for name, form in re.findall(r"(\w+): (Set<String>|String|Bool),", SCHEMA.read_text("utf-8"))
}
"""What a fact is for the kinds that do not have it."""
_HOLD_LEVELS = ["any", "medium", "high", "critical"]
_MOST_APPROVERS = 10
_NO_FACTS = LedgerFacts()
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
        self.has_rules = bool(self._names)
        validation = cedarpy.validate_policies(text, SCHEMA.read_text(encoding="utf-8"))
        if not validation.validation_passed:
            first = validation.errors[0]
            rule = self._names.get(first.policy_id, first.policy_id)
            raise ConfigurationError(f"{name}: rule {rule}: {_one_line(first.error)}")

        if pattern := re.search(r'\.path\s+like\s+("[^/*"][^"]*")', text):
            raise ConfigurationError(f"{name}: {pattern[1]} can never match, since `path` starts with /")

        # Cedar is asked only about the facts that the rules mention, so most cases repeat a question.
        nodes = list(_nodes(tree))
        mentioned = {attribute for node in nodes for attribute in _attributes(node)}
        self._attributes = sorted(mentioned & {*ATTRIBUTES, *_OTHERWISE})
        self._ledger_facts = sorted(mentioned & LEDGER_FACTS.keys())
        asks_holds = "minutes_since_hold" in mentioned
        self.hold_levels = (
            ([each for each in _HOLD_LEVELS if each in mentioned] or _HOLD_LEVELS) if asks_holds else []
        )
        """The severities of recent holds that it asks about. The gate need not look up any others."""
        self._counting = {
            self._names[key]
            for key, rule in tree["staticPolicies"].items()
            if any("approvers" in _attributes(node) for node in _nodes(rule))
        }
        self._spellings = Spellings(node["Value"] for node in nodes if isinstance(node.get("Value"), str))
        self._tags = sorted({_tag_name(node["hasTag"], name) for node in nodes if "hasTag" in node})
        self._may_be_untrusted = bool(self._tags or mentioned & PARTIES)
        self._asks_addresses = bool(mentioned & ADDRESSES)
        self._facts = lru_cache(maxsize=None)(self._facts_of)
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

    def rule_on(self, case: Case, ledger_facts: LedgerFacts | None = None) -> PolicyResult:
        """A permit needs trusted facts. Untrusted values and lists may take one away, or meet a `forbid`."""
        known = ledger_facts or _NO_FACTS
        policy_result = self._rule_on(case, known)
        if case.findings and (bare := unlisted(case)) is not case:
            policy_result = _stricter(self._rule_on(bare, known), policy_result)
        if (
            known.approved_exactly and policy_result.withheld_by
        ):  # It was left to a person, who has now decided.
            policy_result = replace(
                policy_result,
                withheld_by=tuple(each for each in policy_result.withheld_by if each in self._counting),
            )
        return policy_result

    def _rule_on(self, case: Case, known: LedgerFacts) -> PolicyResult:
        trusted = self._question(case, known, Claimed(case, case))
        policy_result = self._ask(*trusted)
        for claimed in believed(case, each_address=self._asks_addresses) if self._may_be_untrusted else ():
            if (question := self._question(case, known, claimed)) != trusted:
                policy_result = _stricter(policy_result, self._ask(*question))
        return policy_result

    def approvers_needed(self, case: Case) -> int | None:
        """How many different people must approve this very case to release it. None if no number will."""
        for people in range(1, _MOST_APPROVERS + 1):
            policy_result = self.rule_on(case, LedgerFacts(approvers=people, approved_exactly=True))
            if not (policy_result.forbidden_by or policy_result.withheld_by or policy_result.errors):
                return people
        return None

    def _facts_of(self, kind: Kind) -> Facts:
        """Those that the rules mention, and that this kind of case has."""
        every = {**kinds.of(kind).facts, **ATTRIBUTES}
        return {name: every[name] for name in self._attributes if name in every}

    def _question(
        self, case: Case, known: LedgerFacts, claimed: Claimed
    ) -> tuple[Kind, tuple[Hashable, ...], tuple[Hashable, ...]]:
        spelled = self._spellings.of
        attributes = [
            spelled(fact(claimed.addresses if name in ADDRESSES else claimed.case))
            if name in PARTIES
            else fact(case)
            for name, fact in self._facts(case.kind).items()
        ]
        attributes += [LEDGER_FACTS[name](known) for name in self._ledger_facts]
        tags = []
        for field in self._tags:
            values = frozenset(kinds.of(case.kind).tag(claimed.case, field)) or None
            tags.append(spelled(values) if names_a_party(values, case) else values)
        return case.kind, tuple(attributes), tuple(tags)

    def _ask_cedar(
        self, kind: Kind, attributes: tuple[Hashable, ...], tags: tuple[Hashable, ...]
    ) -> PolicyResult:
        own = self._facts(kind)
        lacking = {name: to_cedar(_OTHERWISE[name]) for name in self._attributes if name not in own}
        entity = {
            "uid": _CASE,
            "attrs": lacking | _present([*own, *self._ledger_facts], attributes),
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
        return PolicyResult(
            forbidden_by=() if proceed.allowed else self._deciders(proceed),
            permitted_by=self._deciders(proceed) if proceed.allowed else (),
            automated_by=self._deciders(automate) if automate.allowed else (),
            withheld_by=() if unattended.allowed else self._deciders(unattended),
            manual_by=() if automate.allowed else self._deciders(automate),
            errors=tuple(sorted(errors)),
        )

    def _deciders(self, answer: cedarpy.AuthzResult) -> tuple[str, ...]:
        return tuple(sorted(self._names[key] for key in answer.diagnostics.reasons))


def _stricter(trusted: PolicyResult, claimed: PolicyResult) -> PolicyResult:
    def both(one: tuple[str, ...], other: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(each for each in one if each in other)

    def either(one: tuple[str, ...], other: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted({*one, *other}))

    return PolicyResult(
        permitted_by=both(trusted.permitted_by, claimed.permitted_by),
        automated_by=both(trusted.automated_by, claimed.automated_by),
        forbidden_by=either(trusted.forbidden_by, claimed.forbidden_by),
        withheld_by=either(trusted.withheld_by, claimed.withheld_by),
        manual_by=either(trusted.manual_by, claimed.manual_by),
        errors=either(trusted.errors, claimed.errors),
    )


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
