"""Finds the indicators in a table's row or a JSON object, MISP's and STIX 2's among them."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from demur.core.errors import InputError
from demur.files.reading.fields import DuplicateKeys
from demur.kinds.alerts.lists.spelling import PLACEHOLDERS

_KINDS = (
    r"(?:ip|ipv[46]|addr|address|cidr|network|subnet|range|domain|host|hostname|fqdn|dns|url|uri|email|mail"
    r"|sender|hash|md5|sha\d+|imphash)"
)
_BESIDE = r"(?:src|dst|source|dest|destination|remote|c2|file|name|full|port|bad|malicious|threat|indicator)"
_OF_A_KIND = re.compile(rf"{_BESIDE}{{0,2}}(?:{_KINDS}(?:e?s)?){{1,3}}{_BESIDE}?").fullmatch
_OF_ANY_KIND = re.compile(r"(?:indicator|ioc|observable|attribute)?(?:value)?s?").fullmatch
_TYPE = re.compile(r"(?:indicator|ioc|observable|attribute|data)?(?:type|kind)").fullmatch
_CARRIERS = frozenset({"response", "event", "attribute", "object", "objects", "data", "results", "items"})
_COMPARISON = re.compile(
    r"([\w-]+):(\S+?)\s*(?:=|ISSUBSET|IN\b)\s*(\((?:'(?:[^'\\]|\\.)*+'|[\s,])*+\)|'(?:[^'\\]|\\.)*+')"
)
_STIX_VALUES = frozenset({"ipv4-addr", "ipv6-addr", "domain-name", "url", "email-addr"})


class Value(NamedTuple):
    text: str
    other_type: str = ""
    """The type that the list declares, if that is not one of those that demur matches."""
    left_out: str = ""
    """Why the list itself says not to use it."""


@lru_cache(maxsize=1024)
def _key(heading: str) -> str:
    return re.sub(r"[^a-z\d]+", "", heading.lower())


@lru_cache(maxsize=1024)
def _holds_values(heading: str) -> bool:
    return bool((key := _key(heading)) and (_OF_ANY_KIND(key) or _OF_A_KIND(key)))


def is_heading(text: str) -> bool:
    return "." not in text and len(text) < 40 and _holds_values(text)


def is_header(cells: list[str]) -> bool:
    """`domain,evil.example` is a row."""
    return any(map(is_heading, cells)) and not any(
        re.search(r"\w\W?[.:]\W?\w|\w{32}", each) for each in cells
    )


def values_in(record: Mapping[str, Any]) -> Iterator[Value]:
    if isinstance(record, DuplicateKeys):
        raise InputError("a key is repeated, so one of its values would be lost")
    if isinstance(record.get("id"), str) and record["id"].startswith(f"{record.get('type')}--"):
        yield from _in_stix(record)
        return
    fields = {_key(name): value for name, value in record.items()}
    declared = next((str(value) for name, value in fields.items() if _TYPE(name) and value), "")
    unwanted = "that the list marks as not for detection" * (
        str(fields.get("toids")).lower() in ("false", "0")
        or str(fields.get("deleted")).lower() in ("true", "1")
    )
    found = False
    for name, value in fields.items():
        # A MISP attribute also describes the event that it came from.
        if _holds_values(name) or (name in _CARRIERS and not fields.get("value")):
            for each in value if isinstance(value, list) else [value]:
                if isinstance(each, dict):
                    yield from values_in(each)
                elif each is None or str(each).lower() in PLACEHOLDERS:
                    continue
                elif _holds_values(name) or declared:
                    yield from _typed(str(each), "" if _OF_A_KIND(name) else declared, unwanted)
                found = True
            found |= value == []
    if not found:
        raise InputError(
            "no indicator is given; name its column or key value, indicator, ip, domain, url or hash"
        )


def _typed(text: str, declared: str, unwanted: str) -> Iterator[Value]:
    """MISP joins two values in one, as in `filename|sha256`."""
    kinds = declared.split("|")
    for kind, part in zip(kinds, text.rsplit("|", len(kinds) - 1), strict=False):
        if kind != "port":
            yield Value(part, "" if _OF_A_KIND(_key(kind)) else kind, unwanted)


def _in_stix(record: Mapping[str, Any]) -> Iterator[Value]:
    kind, unwanted = record["type"], "that are revoked" * (record.get("revoked") is True)
    if kind == "bundle":
        objects = record.get("objects", [])
        if not (isinstance(objects, list) and all(isinstance(each, dict) for each in objects)):
            raise InputError("a STIX bundle's `objects` must be a list of objects")
        for each in objects:
            yield from values_in(each)
    elif kind == "indicator":
        comparisons = _COMPARISON.findall(str(record.get("pattern"))[:100_000])
        if record.get("pattern_type", "stix") != "stix" or not comparisons:
            yield Value("", left_out="whose pattern is not a STIX comparison with =, IN or ISSUBSET")
            return
        for subject, path, quoted in comparisons:
            other = "" if subject in _STIX_VALUES and path == "value" else f"{subject}:{path}"
            for text in re.findall(r"'((?:[^'\\]|\\.)*+)'", quoted):
                yield Value(re.sub(r"\\(.)", r"\1", text), other, unwanted)
    elif kind in _STIX_VALUES:
        yield Value(str(record.get("value")))
    elif isinstance(hashes := record.get("hashes"), dict):
        yield from (Value(str(each), name) for name, each in hashes.items())
