"""Finds the home and its ledger for a command, from the same settings as the gate's."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from demur.cli.output import notice
from demur.core.errors import InputError
from demur.core.kind import Kind

if TYPE_CHECKING:
    from demur.settings import Settings
    from demur.store.ledger.ledger import Ledger, Purpose


def find(config: Path | None) -> "Settings":
    from demur.settings import load_settings

    return load_settings(config)


def find_all(config: Path | None) -> "list[Settings]":
    """A second follows if ./demur.toml moves the home, which it does for alerts alone."""
    from demur.settings import load_settings

    usual, wary = load_settings(config), load_settings(config, kind=Kind.ACTION)
    return [usual] if usual.home == wary.home else [usual, wary]


def find_for_kind(kind: Kind, config: Path | None) -> "Settings":
    from demur.settings import CONFIG_NAME

    usual, *others = find_all(config)
    if kind.is_event or not others:
        return usual
    notice(f"./{CONFIG_NAME} is ignored for {kind}s; name it with --config if you trust it")
    return others[0]


def find_for_assessment(name: str, config: Path | None) -> "Settings":
    """A change or action is sought first where it was recorded, so a planted home cannot stand in for it."""

    usual, *others = find_all(config)
    for other in others:
        if has_ledger(other):
            with suppress(InputError), ledger(other, "read") as opened:
                if not opened.get(name).inputs.case.kind.is_event:
                    return other
    return usual


def folder(settings: "Settings") -> Path:
    """Made if need be."""
    from demur.files.home import open_home

    return open_home(settings.home)


def for_calls(config: Path | None) -> Path:
    """The home of a hook, which never reads a demur.toml that it was not given."""
    from demur.settings import load_settings

    return folder(load_settings(config, kind=Kind.ACTION)).absolute()


def in_use(config: Path | None) -> list[Path]:
    """The home of every gate that starts from here. What is withdrawn must be withdrawn in each."""
    from demur.files.home import home_path

    usual, *others = find_all(config)
    return [folder(usual), *(path for each in others if (path := home_path(each.home)).is_dir())]


def has_ledger(settings: "Settings") -> bool:
    from demur.files.home import home_path
    from demur.store.ledger.ledger import FILE

    return bool(settings.database) or (home_path(settings.home) / FILE).exists()


def ledger(settings: "Settings", purpose: "Purpose") -> "Ledger":
    from demur.files.home import home_path
    from demur.store.ledger import Ledger

    return Ledger(home_path(settings.home), settings.database, purpose)


def writable_ledger(settings: "Settings") -> "Ledger":
    """It and the home are made if need be."""
    folder(settings)
    return ledger(settings, "write")
