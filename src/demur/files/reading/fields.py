"""Flattens a record to one text value for each path, such that no key can pass for another's path."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import msgspec

from demur.core.errors import InputError
from demur.core.memo import Memo

MAX_DEPTH = 64
MAX_PATH = 2048
MAX_VALUES = 50_000
MAX_RECORD = 2 << 20
"""Characters in one record's values."""
TOO_LARGE = f"larger than the limit of {MAX_RECORD >> 20} MiB for one record"

Fields = dict[str, str]
ANY_POSITION = "[*]"
_SEQUENCES = (list, tuple)
_WIDEST_REMEMBERED = 200


class DuplicateKeys(dict[str, Any]):
    """An object that gave one key different values. Parsers disagree on which counts, so all are kept."""

    pairs: list[tuple[str, Any]]


def keep_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON `object_pairs_hook`."""
    mapping = dict(pairs)
    if len(mapping) == len(pairs) or all(_same(value, mapping[key]) for key, value in pairs):
        return mapping
    mapping = DuplicateKeys(mapping)
    mapping.pairs = pairs
    return mapping


def _same(one: Any, other: Any) -> bool:
    """Unlike `==`, this tells `true` from 1, and sees the values that a repeated key hid."""
    if one is other:
        return True
    if type(one) is not type(other) or type(one) is DuplicateKeys:
        return False
    if type(one) is dict:
        return one.keys() == other.keys() and all(_same(value, other[key]) for key, value in one.items())
    if type(one) is list:
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other)


def flatten(record: Mapping[str, Any] | list[Any], under: str = "") -> tuple[Fields, list[str]]:
    """Return the record's values by path, and the paths of any repeated keys."""
    fields: Fields = {}
    repeated: list[str] = []
    _walk(record, under, 1, fields, repeated)
    check_size(fields)
    return fields, repeated


def check_size(fields: Fields) -> None:
    if len(fields) > MAX_VALUES:
        raise InputError(f"has more than the limit of {MAX_VALUES:,} values")
    if sum(map(len, fields.values())) > MAX_RECORD:
        raise InputError(TOO_LARGE)


def beneath(parent: str, path: str) -> str:
    return f"{parent}.{path}" if parent and path and not path.startswith("[") else parent + path


def items_of(fields: Fields, path: str) -> dict[str, Fields]:
    """The fields of each item of a list, by the item's own path. A lone value is a list of one."""
    items = {path: {"": fields[path]}} if path in fields else {}
    start = f"{path}["
    for name, value in fields.items():
        if name.startswith(start) and name[len(start) : len(start) + 1].isdigit():
            end = name.find("]", len(start)) + 1
            items.setdefault(name[:end], {})[name[end:].removeprefix(".")] = value
    return items


def paths_at(fields: Fields, path: str) -> list[str]:
    """The path if it has a value or, if it holds `[*]`, every such path with a position there."""
    if ANY_POSITION not in path:
        return [path] if fields.get(path) else []
    return [name for name in filter(_positions(path).fullmatch, fields) if fields[name]]


@lru_cache(maxsize=256)
def _positions(path: str) -> re.Pattern[str]:
    # A lone value is a list of one.
    return re.compile(r"(?:\[\d+\])?".join(map(re.escape, path.split(ANY_POSITION))))


def _walk(node: Any, path: str, depth: int, fields: Fields, repeated: list[str]) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"nested deeper than the limit of {MAX_DEPTH} levels")
    paths = None
    values: Iterable[Any]
    if (size := len(node)) <= _WIDEST_REMEMBERED:
        if type(node) is dict:
            paths, values = _key_paths[path, tuple(node)], node.values()
        elif type(node) is list:
            paths, values = _item_paths[path, size], node
    if len(fields) + size > MAX_VALUES:
        raise InputError(f"has more than the limit of {MAX_VALUES:,} values")
    for child, value in _children(node, path, repeated) if paths is None else zip(paths, values):  # noqa: B905
        if type(value) is str:
            fields[child] = value if value.isascii() else encodable(value)
        elif type(value) is list and len(value) == 1 and type(value[0]) is str and depth < MAX_DEPTH:
            fields[_item_paths[child, 1][0]] = value[0] if value[0].isascii() else encodable(value[0])
        elif type(value) is dict or type(value) is list:
            _walk(value, child, depth + 1, fields, repeated)
        elif type(value) is int:
            fields[child] = str(value)
        elif type(value) is bool:
            fields[child] = "true" if value else "false"
        elif type(value) is float:
            # Data frames write rule 5710 as 5710.0.
            fields[child] = str(int(value) if value.is_integer() else value)
        elif value is None:
            continue
        elif isinstance(value, (*_SEQUENCES, Mapping)):  # The slow test comes last.
            _walk(value, child, depth + 1, fields, repeated)
        else:
            fields[child] = encodable(str(value))


def _children(node: Any, path: str, repeated: list[str]) -> Iterable[tuple[str, Any]]:
    if type(node) is DuplicateKeys:
        pairs = _numbered_repeats(node, path, repeated)
    else:
        pairs = enumerate(node) if isinstance(node, _SEQUENCES) else node.items()
    return ((_child_path(path, key), value) for key, value in pairs)


def _numbered_repeats(node: DuplicateKeys, path: str, repeated: list[str]) -> Any:
    values: dict[str, list[Any]] = {}
    for key, value in node.pairs:
        values.setdefault(key, []).append(value)
    repeated.extend(_child_path(path, key) for key, found in values.items() if len(found) > 1)
    return [(key, found if len(found) > 1 else found[0]) for key, found in values.items()]


def _child_path(parent: str, key: object) -> str:
    if type(key) is int:
        path = f"{parent}[{key}]"
    elif not (name := encodable(str(key))) or any(char in name for char in '.[]"'):
        path = f"{parent}[{json.dumps(name, ensure_ascii=False)}]"
    else:
        path = f"{parent}.{name}" if parent else name
    if len(path) > MAX_PATH:
        raise InputError(f"has a field name longer than the limit of {MAX_PATH} characters")
    return path


def _paths_of_keys(shape: tuple[str, tuple[object, ...]]) -> list[str] | None:
    """None unless all keys are text: 1 and True are equal as keys, and differ as paths."""
    parent, keys = shape
    return [_child_path(parent, key) for key in keys] if all(type(key) is str for key in keys) else None


# A sensor's objects and lists come in few shapes.
_key_paths = Memo(
    _paths_of_keys, lambda at: (len(at[0]) + 150) * (len(at[1]) + 1) + 2 * len(str(at[1])), budget=4_000_000
)
_item_paths = Memo[tuple[str, int], list[str]](
    lambda at: [_child_path(at[0], place) for place in range(at[1])],
    lambda at: (len(at[0]) + 100) * (at[1] + 1),
    budget=4_000_000,
)


def encodable(text: str) -> str:
    """Spell out lone surrogates, which JSON allows and UTF-8 cannot store."""
    return text.encode(errors="backslashreplace").decode()


def content_id(fields: Fields) -> str:
    """An id for a record whose sensor gave it none."""
    return hashlib.sha256(msgspec.json.encode(fields, order="sorted")).hexdigest()[:16]
