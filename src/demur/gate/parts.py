"""The small parts that the gate and its history are both built with."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from demur.files.home import open_home
from demur.readers import Reader, Unreadable
from demur.settings import Settings

if TYPE_CHECKING:
    from demur.actions.reader import ActionReader
    from demur.models.embedding import Embedder


@dataclass
class Remarks:
    """What the user should hear about their configuration."""

    notices: list[str] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)


def make_reader(settings: Settings, history_formats: Collection[str] | None = None) -> Reader:
    formats = settings.formats or history_formats
    day_first = None if settings.dates is None else settings.dates == "day-first"
    return Reader(
        kind=settings.kind, formats=formats, maps=settings.maps, zone=settings.timezone, day_first=day_first
    )


def make_action_reader(settings: Settings) -> "ActionReader":
    from demur.actions.manifest import load_manifest
    from demur.delegation.envelope import Seal
    from demur.delegation.reader import DelegationReader

    home = open_home(settings.home)
    return DelegationReader(load_manifest(settings.manifest), [home, *settings.files], Seal(home))


def make_embedder(settings: Settings) -> "Embedder":
    from demur.models.embedding import Embedder

    return Embedder(open_home(settings.home) / "cache", settings.embedding_model)
