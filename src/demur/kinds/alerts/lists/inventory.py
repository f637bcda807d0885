"""What an inventory's headings mean, and where the rows are in a JSON export."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from demur.core.errors import InputError
from demur.files.reading.fields import MAX_DEPTH, DuplicateKeys
from demur.kinds.alerts.lists.criticality import Scale, is_critical, scale_of
from demur.kinds.alerts.lists.networks import heads_a_range
from demur.kinds.alerts.lists.spelling import address, spaced

_KEYS = "(keys)"
"""The heading for an object's keys, where those may be the names of hosts."""

_NAMING = re.compile(
    r"\b(?:ip|ipv[46]|(?:ip)?addr|(?:ip)?address|cidr|subnet|network|range|fqdn|dns|alias|ci|mac|arn|upn|e?mail"
    r"|(?:host|computer|user|device|asset|server|machine|(?:sam)?account)(?:name)?|name|endpoint|system|node"
    r"|instance|login|identity|principal|resource)(?:e?s)?\d?\b"
)
_QUALIFYING = re.compile(r"\b(?:primary|management|private|public|internal|critical|service|nt|id|or|s)\b")
# These columns describe something else, such as the asset's owner or its router.
_OTHERS_ADDRESS = re.compile(r"\b(?:gateway|mask|netmask|version|dns servers?)\b").search
_OTHERS_NAME = re.compile(
    r"\b(?:owner|manager|contact|by|os|operating|type|class|category|role|status|model|vendor|group|team|department"
    r"|location|site|description|notes?|comments?|count|zone|date|time|created|updated|seen"
    r"|(?:first|last) (?:name|login))\b"
).search
_HOSTS_OWN = re.compile(r"(?:host|computer)_?name|fqdn", re.IGNORECASE).fullmatch
"""These name a host wherever they lie, as in Azure's `osProfile`."""
_DATA = re.compile(r"\d\.\d|[-_a-z]\d\d|-\d|\w@\w").search


def is_header(cells: list[str]) -> bool:
    """`payroll server, billing` is a row, and so is any line with an address or a numbered host."""
    scales = set(map(scale_of, cells)) - {None}
    named = any(map(is_heading, cells)) or Scale.WORDS in scales or (scales and any(map(names_it, cells)))
    return bool(named or heads_a_range(cells)) and not any(
        _DATA(each.lower().partition("(")[0]) for each in cells
    )


def is_heading(text: str) -> bool:
    rest = _QUALIFYING.sub("", _NAMING.sub("", spaced(text)))
    return names_it(text) and not rest.strip() and not text[-1].isdigit()


@lru_cache(maxsize=1024)
def names_it(heading: str) -> bool:
    return bool(_NAMING.search(spaced(heading))) and may_name_it(heading)


@lru_cache(maxsize=1024)
def may_name_it(heading: str) -> bool:
    """One half of `Host / Role` is enough."""
    halves = map(spaced, re.split(r"[/&]| and ", heading))
    return not scale_of(heading) and any(not (_OTHERS_NAME(each) or _OTHERS_ADDRESS(each)) for each in halves)


def may_address_it(heading: str) -> bool:
    return not _OTHERS_ADDRESS(spaced(heading))


def rows_in(
    record: dict[str, Any],
    above: Mapping[str, str],
    heading: str | None = None,
    key: str = "",
    depth: int = 0,
) -> Iterator[dict[str, str]]:
    """Each object is a row, so that a criticality reaches what lies within its object, and never a neighbour.

    `heading` says which part of an asset this is, and is None outside one. `key` is the name it is filed under.
    """
    if depth > MAX_DEPTH:
        raise InputError(f"nested deeper than the limit of {MAX_DEPTH} levels")
    if isinstance(record, DuplicateKeys):
        raise InputError("a key is repeated, so one of its values would be lost")
    if not depth and all(isinstance(value, str) for value in record.values()) and _is_asset(record):
        yield record
        return
    fields = dict(_unwrapped(record))
    cells = _cells(fields)
    lists = {name: list(_items(value)) for name, value in fields.items() if isinstance(value, list)}
    is_asset = _is_asset(cells) or any(
        names_it(name) and not _DATA(name.lower()) and str in map(type, items)
        for name, items in lists.items()
    )
    in_asset = is_asset or heading is not None
    # The `name` in an asset's `owner` is not the asset's, however deep it lies.
    prefix = f"{heading}." if heading and not _stands_alone(cells, heading) else ""
    carried = "" if may_name_it(prefix) else prefix
    row = {name if _HOSTS_OWN(name) else prefix + name: cell for name, cell in cells.items()}
    row |= {f"{name} #{depth}": cell for name, cell in above.items()}
    objects = {name: value for name, value in fields.items() if isinstance(value, dict)}
    inner = list(objects.items())
    for name, value in objects.items():
        if is_asset and not _DATA(name.lower()) and not any(map(names_it, value)):
            row |= _ratings({f"{name}.{each}": cell for each, cell in _cells(value).items()})
    for name, items in lists.items():
        inner += [(name, each) for each in items if isinstance(each, dict)]
        if texts := [each for each in items if isinstance(each, str)]:
            label = name if may_name_it(prefix + name) else prefix + name
            row[f"{label} list" if in_asset else f"names {len(row)}"] = "\n".join(texts)
    if is_critical(_ratings(row)) is False and _holds_a_critical_rating(fields):
        # Unrated, it counts as critical, and what lies within it keeps its own rating.
        row = {name: cell for name, cell in row.items() if not scale_of(name)}
    keys = [key]
    if not in_asset:
        keys += [
            name
            for name, value in fields.items()
            if name not in objects and (_DATA(name.lower()) or address(str(value).strip("[']")))
        ]
    yield row | {
        f"name {_KEYS}": "\n".join(each for each in keys if _DATA(each.lower())),
        carried + _KEYS: "\n".join(each for each in keys if not _DATA(each.lower())),
    }
    ratings, hosts = _ratings(row), _host_keys(objects, is_asset=is_asset, in_asset=in_asset)
    for name, each in inner:
        is_host = name in hosts or _DATA(name.lower())
        part = carried.rstrip(".") if is_host else carried + name
        if name in lists and is_heading(name):  # As in a team's `servers`.
            part = name
        yield from rows_in(each, ratings, part if in_asset else None, name if is_host else "", depth + 1)


def _stands_alone(cells: Mapping[str, str], heading: str) -> bool:
    """With a rating or an address of its own it is an asset, even under a key such as `site`."""
    return bool(_ratings(cells)) or (may_address_it(heading) and any(map(address, cells.values())))


def _host_keys(objects: Mapping[str, dict[str, Any]], *, is_asset: bool, in_asset: bool) -> set[str]:
    """Tells `payroll` and `billing` from the keys that only give an export its structure."""
    if not is_asset and any(_DATA(name.lower()) for name in objects):
        return set(objects)
    if all(is_heading(name) or not may_name_it(name) for name in objects):
        return set()
    uses = Counter(field for each in objects.values() for field in each)
    return {
        name
        for name, each in objects.items()
        if (not is_asset and any(uses[field] > 1 for field in each)) or (not in_asset and _lacks_a_name(each))
    }


def _lacks_a_name(record: Mapping[str, Any]) -> bool:
    return not record or (_is_asset(_cells(record)) and not any("name" in each.lower() for each in record))


def _holds_a_critical_rating(record: Mapping[str, Any]) -> bool:
    waiting = list(record.items())
    while waiting:
        name, value = waiting.pop()
        if _is_tag(value):
            waiting.append(_key_and_value(value))
        elif isinstance(value, dict):
            waiting += [(name if scale_of(name) else field, each) for field, each in value.items()]
        elif isinstance(value, list):
            waiting += [(name, each) for each in value]
        elif scale_of(name) and is_critical({name: str(value)}):
            return True
    return False


def _is_asset(cells: Mapping[str, str]) -> bool:
    """Otherwise it wraps assets, or is keyed by them."""
    return any(scale_of(name) or (names_it(name) and not _DATA(name.lower())) for name in cells)


def _cells(fields: Mapping[str, Any]) -> dict[str, str]:
    scalars = ((name, value) for name, value in fields.items() if not isinstance(value, dict | list))
    return {name: "" if value is None else str(value) for name, value in scalars}


def _ratings(row: Mapping[str, str]) -> dict[str, str]:
    return {name: cell for name, cell in row.items() if scale_of(name)}


def _items(values: list[Any]) -> Iterator[Any]:
    waiting = values[::-1]
    while waiting:
        if isinstance(each := waiting.pop(), list):
            waiting += each[::-1]
        else:
            yield each


def _unwrapped(record: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """ServiceNow wraps a field's value, and clouds write an asset's own fields as a list of tags."""
    for place, (name, value) in enumerate(record.items()):
        if type(value) is dict and {"display_value"} <= value.keys() <= {"display_value", "value", "link"}:
            yield name, value["display_value"]
            if names_it(name):
                yield f"{name} #{place}", value.get("value")
        elif isinstance(value, list) and value and all(map(_is_tag, value)) and _is_asset(_cells(record)):
            for number, tag in enumerate(value, start=1):
                key, said = _key_and_value(tag)
                yield f"{key} #{place}:{number}", said  # Numbered, so that it replaces no other field.
        else:
            yield name, value


def _key_and_value(tag: Mapping[str, Any]) -> tuple[str, Any]:
    key, value = (tag[each] for each in sorted(tag))
    return str(key), value


def _is_tag(item: Any) -> bool:
    return type(item) is dict and item.keys() in ({"Key", "Value"}, {"key", "value"})
