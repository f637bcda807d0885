"""Recognises a lock file that only raises versions: the same packages, from the same registry, with hashes.

This says nothing of what the new versions do, so policy has to opt in.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from demur.kinds.changes.proofs.toml import load_toml

Entry = dict[str, Any]
_Packages = dict[tuple[str, ...], Entry]
"""By a key that ends with the package's name."""

_RELEASE = re.compile(r"[0-9]{1,18}(?:\.[0-9]{1,18}){0,5}")
_SHA256 = re.compile(r"sha256:[0-9a-f]{64}")
_PYPI = re.compile(r"https://files\.pythonhosted\.org/packages/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}")
_RANGE = re.compile(r"(?!\.)[0-9xX.^~<>=|* -]*")
"""Not a URL, a path, an alias or a tag."""
_NPM_NEEDS = ("dependencies", "optionalDependencies", "peerDependencies", "requires")


class _Format(NamedTuple):
    read: Callable[[str], tuple[Entry, _Packages]]
    may_change: frozenset[str]
    is_sound: Callable[[str, Entry, Entry], bool]


def is_lock_file(path: str) -> bool:
    return path.rpartition("/")[2] in _FORMATS


def is_bump(path: str, before: str, after: str) -> bool:
    form = _FORMATS[path.rpartition("/")[2]]
    try:
        (old_rest, old), (new_rest, new) = form.read(before), form.read(after)
        if repr(old_rest) != repr(new_rest) or old.keys() != new.keys():
            return False
        changed = [(key[-1], old[key], new[key]) for key in old if repr(old[key]) != repr(new[key])]
        return bool(changed) and all(
            _release(was) < _release(now)
            and _without(was, form.may_change) == _without(now, form.may_change)
            and form.is_sound(name, was, now)
            for name, was, now in changed
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False  # Not as its tool writes it.


def _release(entry: Entry) -> list[int]:
    if not _RELEASE.fullmatch(entry["version"]):
        raise ValueError
    return [*map(int, entry["version"].split(".")), *[0] * 5][:6]


def _without(entry: Entry, names: frozenset[str]) -> str:
    return repr(sorted((name, value) for name, value in entry.items() if name not in names | {"version"}))


def _read_toml(text: str) -> tuple[Entry, _Packages]:
    document, seen, packages = load_toml(text), Counter[str](), _Packages()
    for entry in document.pop("package"):
        seen[entry["name"]] += 1
        packages[str(seen[entry["name"]]), entry["name"]] = entry
    return document, packages


def _unique(pairs: list[tuple[str, Any]]) -> Entry:
    if len(entry := dict(pairs)) < len(pairs):
        raise ValueError
    return entry


def _read_npm(text: str) -> tuple[Entry, _Packages]:
    document = json.loads(text, object_pairs_hook=_unique)
    packages: _Packages = {
        (place, entry.get("name") or place.rpartition("node_modules/")[2]): entry
        for place, entry in document.pop("packages", {}).items()
    }
    return document, packages | dict(_nested(document, ("dependencies", "")))


def _nested(parent: Entry, key: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Entry]]:
    """The tree that older versions of npm read."""
    for name, entry in parent.pop("dependencies", {}).items():
        yield from _nested(entry, (*key, name))
        yield (*key, name), entry


def _npm(name: str, was: Entry, now: Entry) -> bool:
    def ending(entry: Entry) -> str:
        return f"/{name}/-/{name.rpartition('/')[2]}-{entry['version']}.tgz"

    registry = was["resolved"].removesuffix(ending(was))
    return bool(
        registry.startswith("https://")
        and registry != was["resolved"]
        and now["resolved"] == registry + ending(now)
        and re.fullmatch(r"sha512-[A-Za-z0-9+/]{86}==", now["integrity"])
        and all(
            need in was.get(kind, {}) and (wanted == was[kind][need] or _RANGE.fullmatch(wanted))
            for kind in _NPM_NEEDS
            for need, wanted in now.get(kind, {}).items()
        )
    )


def _cargo(_: str, was: Entry, now: Entry) -> bool:
    def needs(entry: Entry) -> set[str]:
        return {re.sub(r" [0-9.]+$", "", each) for each in entry.get("dependencies", [])}

    return bool(
        now["source"].startswith(("registry+https://", "sparse+https://"))
        and _SHA256.fullmatch("sha256:" + now["checksum"])
        and needs(now) <= needs(was)
    )


def _is_release_file(file: str, digest: str, name: str, version: str) -> bool:
    project = "[-_.]".join(map(re.escape, re.split(r"[-_.]", name)))
    named = rf"(?i:{project})-{re.escape(version)}(?:\.tar\.gz|\.zip|(?:-[\w.]+){{3,4}}\.whl)"
    return bool(re.fullmatch(named, file, re.ASCII) and _SHA256.fullmatch(digest))


def _uv(name: str, was: Entry, now: Entry) -> bool:
    def files(entry: Entry) -> list[Entry]:
        return [*entry.get("wheels", []), *([entry["sdist"]] if "sdist" in entry else [])]

    # One host may serve many owners' registries, so the folder has to match too.
    folders = {each["url"].rpartition("/")[0] for each in files(was)}
    from_pypi = any(map(_PYPI.fullmatch, folders))
    folders = {f"{each}/".replace(f"/{was['version']}/", f"/{now['version']}/")[:-1] for each in folders}
    for each in files(now):
        folder, _, file = each["url"].rpartition("/")
        if not (
            each.keys() <= {"url", "hash", "size", "upload-time", "upload_time"}
            and folder.startswith("https://")
            and (folder in folders or (from_pypi and _PYPI.fullmatch(folder)))
            and _is_release_file(file, each["hash"], name, now["version"])
        ):
            return False
    needs = set(map(repr, was.get("dependencies", [])))
    return bool(
        files(now)
        and now["source"].keys() == {"registry"}
        and needs >= set(map(repr, now.get("dependencies", [])))
    )


def _poetry(name: str, was: Entry, now: Entry) -> bool:
    def is_range(wanted: Any) -> bool:
        if isinstance(wanted, dict):
            return wanted.keys() <= {"version", "markers", "optional"} and is_range(wanted["version"])
        return isinstance(wanted, str) and re.fullmatch(r"(?!\.)[0-9.,^~<>=!|* ]+", wanted) is not None

    return bool(
        now.get("source", {"type": "legacy"})["type"] == "legacy"
        and now["files"]
        and all(
            each.keys() == {"file", "hash"}
            and _is_release_file(each["file"], each["hash"], name, now["version"])
            for each in now["files"]
        )
        and all(
            wanted == was["dependencies"][need] or is_range(wanted)
            for need, wanted in now.get("dependencies", {}).items()
        )
    )


_NPM = _Format(
    _read_npm, frozenset({"resolved", "integrity", "engines", "funding", "deprecated", *_NPM_NEEDS}), _npm
)
_FORMATS = {
    "package-lock.json": _NPM,
    "npm-shrinkwrap.json": _NPM,
    "Cargo.lock": _Format(_read_toml, frozenset({"checksum", "dependencies"}), _cargo),
    "uv.lock": _Format(_read_toml, frozenset({"sdist", "wheels", "dependencies"}), _uv),
    "poetry.lock": _Format(
        _read_toml, frozenset({"files", "description", "python-versions", "dependencies", "extras"}), _poetry
    ),
}
