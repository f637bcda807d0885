"""How each product is told to stop raising a rule for certain hosts or addresses."""

import json
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache
from ipaddress import ip_address
from itertools import product
from typing import NamedTuple

from demur.core.case import Case, Origin

ACTOR, TARGET = "actor", "target"
_MANAGER = "(the manager)"
"""Stands for the agent's name on Wazuh's own events. No agent's name can hold a bracket."""
_LONGEST_NAME = 255
_MOST_PARTIES, _MOST_NAMES = 20, 3

Scope = Mapping[str, str]
"""The fields that one exception tests, and their values."""


class Dialect(NamedTuple):
    shapes: tuple[tuple[str, ...], ...]
    """The sets of fields that the product can test, narrowest first. Counters store their positions."""
    write: Callable[[str, Sequence[Scope]], str] | None = None
    """Raises ValueError if the syntax cannot say exactly that."""
    where: str = ""


class Match(NamedTuple):
    shape: int
    names: tuple[str, ...]
    trusted: bool
    """No outsider could have chosen any of the names."""


def dialect_of(format: str, rule: str) -> Dialect:
    if format == "wazuh" and rule.startswith("86601/"):
        return _SURICATA_IN_WAZUH
    return _DIALECTS.get(format, _PLAIN)


def matched_on(case: Case) -> Hashable:
    """All that `matches` reads of a case, beside its format and rule."""
    fields = _fields(dialect_of(case.format, case.rule).shapes)
    if TARGET in fields:
        return case.actors, case.targets
    return tuple([item for item in case.evidence if item.id.startswith(fields)])


@cache
def _fields(shapes: tuple[tuple[str, ...], ...]) -> tuple[str, ...]:
    return (*{field for shape in shapes for field in shape}, "agent.id")


def matches(case: Case) -> Iterator[Match]:
    """Every exception that would hide this alert. A product matches a field whoever wrote it."""
    shapes = dialect_of(case.format, case.rule).shapes
    found: dict[str, dict[str, bool]] = {field: {} for shape in shapes for field in shape}
    if TARGET in found:
        for field, parties in (ACTOR, case.actors), (TARGET, case.targets):
            found[field] = {
                name: len(parties) == 1 and party.origin is Origin.SYSTEM and name == party.names[0]
                for party in parties[:_MOST_PARTIES]
                for name in party.names[:_MOST_NAMES]
            }
    else:
        for item in case.evidence:
            if (values := found.get(item.id.partition("[")[0])) is not None:
                values[item.value] = item.origin is Origin.SYSTEM and "[" not in item.id
        if "agent.name" in found and case.system_values("agent.id") == ["000"]:
            found["agent.name"] = {_MANAGER: True}
    for number, shape in enumerate(shapes):
        for names in product(*(found[field] for field in shape)):
            pairs = zip(shape, names, strict=True)
            yield Match(number, names, all(found[field][name] and _is_plain(name) for field, name in pairs))


def _is_plain(name: str) -> bool:
    return 0 < len(name) <= _LONGEST_NAME and name.isprintable()


def _like(pattern: str, text: str) -> str:
    if not re.fullmatch(pattern, text, re.ASCII):
        raise ValueError("it cannot be written in this syntax")
    return text


def _address(text: str) -> str:
    return str(ip_address(_like(r"[\da-fA-F.:]+", text)))


def _pcre(text: str) -> str:
    """Wazuh's XML reader knows no entities, so whatever is special to it or to PCRE is written in hex."""
    return "".join(
        char if char.isascii() and (char.isalnum() or char in "_-/") else r"\." if char == "." else _hex(char)
        for char in text
    )


def _hex(char: str) -> str:
    return "".join(rf"\x{byte:02x}" for byte in char.encode())


def _wazuh(rule: str, scopes: Sequence[Scope]) -> str:
    """Level 1, since Wazuh tries a level 0 child before the parent's other children, and would hide those."""
    parent, lines = _like(r"\d+", rule), ['<group name="local,">']
    for number, scope in enumerate(scopes):
        # An agent's events are located as "(name) address->file", and the manager's own by the file alone.
        agent = "" if scope["agent.name"] == _MANAGER else rf"\({_pcre(scope['agent.name'])}\) \S+-\x3e"
        lines += [
            f'  <rule id="{110_000 + int(parent) % 1000 * 10 + number}" level="1">',
            f"    <if_sid>{parent}</if_sid>",
            f'    <location type="pcre2">^{agent}{_pcre(scope["location"])}$</location>',
            *([f"    <srcip>{_address(scope['data.srcip'])}</srcip>"] if "data.srcip" in scope else []),
            "    <options>no_log</options>",
            f"    <description>Routine for rule {parent}</description>",
            "  </rule>",
        ]
    return "\n".join([*lines, "</group>"])


def _suricata(rule: str, scopes: Sequence[Scope]) -> str:
    signature = _like(r"\d+", rule.rpartition("/")[2])
    return "\n".join(
        f"suppress gen_id 1, sig_id {signature}, track {'by_src' if 'src' in field else 'by_dst'}, "
        f"ip {_address(value)}"
        for scope in scopes
        for field, value in scope.items()
    )


def _elastic(rule: str, scopes: Sequence[Scope]) -> str:
    _like(r"[^/]+", rule)  # One Kibana rule stands for all of the endpoint agent's.
    items = [
        {
            "type": "simple",
            "name": "Routine",
            "description": f"Routine for rule {rule}",
            "entries": [
                {"field": field, "operator": "included", "type": "match", "value": value}
                for field, value in scope.items()
            ],
        }
        for scope in scopes
    ]
    return json.dumps({"items": items}, indent=2)


def _sigma(rule: str, scopes: Sequence[Scope]) -> str:
    hosts = (json.dumps(re.sub(r"[\\*?]", r"\\\g<0>", each[TARGET]), ensure_ascii=False) for each in scopes)
    name = _like(r"[\da-fA-F]{8}(-[\da-fA-F]{4}){3}-[\da-fA-F]{12}", rule)
    return (
        f"title: Routine for rule {name}\nlogsource:\n  product: windows\nfilter:\n  rules:\n    - {name}\n"
        f"  selection:\n    Computer: [{', '.join(hosts)}]\n  condition: not selection"
    )


def _splunk(_: str, scopes: Sequence[Scope]) -> str:
    """`where` has no wildcards, but drops an event that lacks the field. Macros and tokens expand in quotes."""
    tests = [
        " AND ".join(
            f'coalesce({field}, "")=={_quoted(_like(r"[^`$]+", value))}' for field, value in scope.items()
        )
        for scope in scopes
    ]
    return "\n".join(f"| where NOT ({test})" for test in tests)


def _kusto(rule: str, scopes: Sequence[Scope]) -> str:
    hosts = ", ".join(_quoted(each["CompromisedEntity"]) for each in scopes)
    return f"| where not(AlertType == {_quoted(_like(r'[^/]+', rule))} and CompromisedEntity in~ ({hosts}))"


def _quoted(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it would break the line")
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


_PLAIN = Dialect(((ACTOR, TARGET), (TARGET,)))
_SURICATA = Dialect((("src_ip",), ("dest_ip",)), _suricata, "Add this to Suricata's threshold.config.")
_SURICATA_IN_WAZUH = _SURICATA._replace(shapes=(("data.src_ip",), ("data.dest_ip",)))
_SIGMA = Dialect(((TARGET,),), _sigma, "Save this Sigma filter beside your rules.")
_AGENT_LOG = ("agent.name", "location")
_DIALECTS = {
    "wazuh": Dialect(
        ((*_AGENT_LOG, "data.srcip"), _AGENT_LOG),
        _wazuh,
        "Add this to Wazuh's local_rules.xml, with rule ids that are free. "
        "Frequency rules that count the parent rule will no longer count these events.",
    ),
    "suricata": _SURICATA,
    "suricata-fast": _SURICATA,
    "elastic": Dialect(
        (("host.name", "user.name"), ("host.name",)),
        _elastic,
        "Post this to Kibana's /api/detection_engine/rules/ID/exceptions, where ID is the rule's `id`.",
    ),
    "splunk": Dialect((("src", "dest"), ("dest",)), _splunk, "Add this to the end of the rule's search."),
    "sentinel-alert": Dialect(
        (("CompromisedEntity",),), _kusto, "Add this to the query that reads your SecurityAlert table."
    ),
    **dict.fromkeys(("sigma", "hayabusa", "zircolite"), _SIGMA),
}
