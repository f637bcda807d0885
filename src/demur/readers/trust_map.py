"""Trust maps: for one format, which fields an outsider cannot write, and what they mean."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from demur.core.errors import ConfigurationError

_BUILT_IN = Path(__file__).with_name("maps")

Conditions = dict[str, list[str]]
"""For each field, the values or `*` patterns of which it must match one."""


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    when: Conditions = {}
    system: list[str] = []
    volatile: list[str] = []
    rule: list[str] = []
    """The fields that together tell detections apart."""
    actor: list[str] = []
    """Fields that name the same actor; likewise `target`."""
    target: list[str] = []


class Decoder(Section, frozen=True, kw_only=True):
    """Extends a map for some of its records. The first whose `when` holds applies."""

    name: str
    embeds: str = ""
    """Another map, whose records this decoder carries under the field `under`."""
    under: str = ""


class SeverityScale(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    field: str
    levels: dict[Literal["informational", "low", "medium", "high", "critical"], list[str | int]]


class TrustMap(Section, frozen=True, kw_only=True):
    """`when` recognises the sensor's envelope. Whatever is not listed in `system` is untrusted."""

    version: Literal[1]
    name: str
    alerts: Conditions = {}
    """Records that fit the map but not these conditions are not alerts."""
    id: list[str] = []
    """Here and for `time`, `sensor` and `title`, the first field present is used."""
    time: list[str] = []
    sensor: list[str] = []
    title: list[str] = []
    zone: str = ""
    """The time zone that the format documents for times written without one."""
    severity: SeverityScale | None = None
    decoders: list[Decoder] = []


def load_maps(paths: Iterable[Path] = ()) -> dict[str, TrustMap]:
    """The built-in maps and the user's, by name. A user's map replaces a built-in one of its name."""
    files = [file for path in paths for file in (sorted(path.glob("*.toml")) if path.is_dir() else [path])]
    return {trust_map.name: trust_map for trust_map in (*_built_in(), *map(_load, files))}


@cache
def _built_in() -> list[TrustMap]:
    return [_load(path) for path in sorted(_BUILT_IN.glob("*.toml"))]


def _load(path: Path) -> TrustMap:
    try:
        trust_map = msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=TrustMap)
    except OSError as error:
        raise ConfigurationError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise ConfigurationError(f"{path}: not a trust map: {error}") from error
    if not trust_map.when:
        raise ConfigurationError(f"{path}: `when` must name the fields by which its records are recognised")
    return trust_map
