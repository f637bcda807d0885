"""Finds the indicators in a table's row or a JSON object, MISP's and STIX 2's among them."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from demur.core.errors import InputError
from demur.files.reading.fields import MAX_DEPTH, DuplicateKeys
from demur.kinds.alerts.lists.networks import heads_a_range, networks_in_row
from demur.kinds.alerts.lists.spelling import (
    PLACEHOLDERS,
    address,
    ascii_name,
    refanged,
    spaced,
    span,
    with_ranges_joined,
)
from demur.kinds.alerts.lists.tokens import DOMAIN, HASH, URL

_KINDS = (
    r"(?:ip|ipv[46]|addr|address|cidr|network|subnet|range|domain|host|hostname|fqdn|dns|url|uri|email|mail"
    r"|sender|hash|md5|sha\d+|imphash)"
)
_BESIDE = r"(?:src|dst|source|dest|destination|remote|c2|file|name|full|port|bad|malicious|threat|indicator)"
_OF_A_KIND = re.compile(rf"{_BESIDE}{{0,2}}(?:{_KINDS}(?:e?s)?){{1,3}}{_BESIDE}?").fullmatch
_OF_ANY_KIND = re.compile(r"(?:indicator|ioc|observable|attribute)?(?:value)?s?").fullmatch
_ENDS_IN_A_KIND = re.compile(rf"\b{_KINDS}(?:e?s)?(?: defanged)?$|\bc2\b").search
_BYSTANDER = re.compile(r"victim|sensor|report|reference|gateway|resolver|mask|version").search
_NOWHERE = re.compile(r"0\.0\.0\.0(?:/0)?|127\.[\d.]+|255\.[\d.]+|::1?").fullmatch
_DATA = re.compile(r"\w\W?[.:]\W?\w|\w{32}").search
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
    return len(text) < 40 and not _DATA(text) and (_holds_values(text) or bool(_ENDS_IN_A_KIND(spaced(text))))


def is_header(cells: list[str]) -> bool:
    """`domain,evil.example` is a row."""
    return (any(map(is_heading, cells)) or heads_a_range(cells)) and not any(map(_DATA, cells))


def values_in(record: Mapping[str, Any], depth: int = 0, *, is_expected: bool = True) -> Iterator[Value]:
    """Where indicators are not expected, as under an unknown key, what is none is no fault."""
    if depth > MAX_DEPTH:
        raise InputError(f"nested deeper than the limit of {MAX_DEPTH} levels")
    if isinstance(record, DuplicateKeys):
        raise InputError("a key is repeated, so one of its values would be lost")
    if isinstance(record.get("id"), str) and record["id"].startswith(f"{record.get('type')}--"):
        yield from _in_stix(record)
        return
    fields = {_key(name): value for name, value in record.items()}
    declared = next((str(value) for name, value in fields.items() if _TYPE(name) and value), "")
    if declared == "metadata":  # Spamhaus ends its rows with one about the list itself.
        return
    unwanted = "that the list marks as not for detection" * (
        str(fields.get("toids")).lower() in ("false", "0")
        or str(fields.get("deleted")).lower() in ("true", "1")
    )
    cells = {name: str(value) for name, value in record.items() if isinstance(value, str | int)}
    joined = [written for _, written in networks_in_row(cells)]
    known = {refanged(cell) for name, cell in cells.items() if is_expected and _holds_values(name)}
    strays = [Value(each, "" if each.partition("/")[0] in known else "range") for each in joined]
    found = is_empty = False
    for heading, value in record.items():
        name = _key(heading)
        # A MISP attribute also describes the event that it came from.
        is_known = is_expected and (_holds_values(name) or (name in _CARRIERS and not fields.get("value")))
        is_empty |= is_known and value == []
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, dict) and is_known:
                yield from values_in(each, depth + 1)
                found = True
            elif isinstance(each, dict):
                strays += values_in(each, depth + 1, is_expected=False)
            elif each is None or str(each).strip("<>").lower() in PLACEHOLDERS:
                continue
            elif is_known and (_holds_values(name) or declared) and not (strays and str(each).isdecimal()):
                yield from _typed(str(each), "" if _OF_A_KIND(name) else declared, unwanted)
                found = True
            else:
                strays += _strays(heading, " ".join(map(str, each)) if isinstance(each, list) else str(each))
    # The link to an empty page's successor must not make it a list.
    if not unwanted and (found or not is_empty):
        yield from map(_beside_an_indicator, strays) if found else strays
    if is_expected and not (found or is_empty or any(not each.left_out for each in strays)):
        raise InputError(
            "no indicator is given; name its column or key value, indicator, ip, domain, url or hash"
        )


def _strays(heading: str, cell: str) -> Iterator[Value]:
    """An address or a hash is plain to see in any column. A domain or URL may be a source, or a file's name."""
    if not _DATA(cell) and "::" not in cell:
        return
    words = re.findall(r"[^\s,;|]+", with_ranges_joined(refanged(cell)))
    shapes = list(map(_shape, words))
    name, is_whole = spaced(heading), all(shapes)
    is_named = _holds_values(heading) or _ENDS_IN_A_KIND(name)
    for word, shape in zip(words, shapes, strict=True):
        if not shape or _NOWHERE(word):
            continue
        if not _BYSTANDER(name) and (is_named or (is_whole and shape == "plain")):
            yield Value(word, heading or "unnamed")
        else:
            yield _unused(word, heading)


def _beside_an_indicator(stray: Value) -> Value:
    """A domain or network there is usually context, such as the brand imitated or the provider's block."""
    heading = stray.other_type
    if not heading or address(stray.text) or HASH.fullmatch(stray.text) or "c2" in spaced(heading).split():
        return stray
    return _unused(stray.text, heading)


def _unused(text: str, heading: str) -> Value:
    why = f"in {heading[:40]!r} that look like indicators (to use them, rename it to indicator)"
    return Value(text, left_out=why)


def _shape(word: str) -> Literal["plain", "name"] | None:
    with suppress(InputError):
        if HASH.fullmatch(word) or span(word):
            return "plain"
    rest = word.partition("://")[2] or word
    host = url[1] if (url := URL.fullmatch(rest)) else rest.rpartition("@")[2].partition(":")[0]
    is_name = DOMAIN.fullmatch(ascii_name(host)) and host.rpartition(".")[2][0].isalpha()
    return "name" if is_name or address(host) else None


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
