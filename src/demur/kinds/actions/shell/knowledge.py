"""Loads what is known of programs and paths. The head of `programs.toml` explains the format."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import msgspec
from msgspec import Struct

from demur.kinds.actions.fields import ToolEffect


class Names(frozenset[str]):
    """Written as one string, parted by white space."""


class Expression:
    """A regular expression, compiled on first use: a hook pays for its start on every call."""

    def __init__(self, source: str) -> None:
        self._source = source

    def search(self, text: str) -> bool:
        return re.search(self._source, text, re.VERBOSE) is not None

    def fullmatch(self, text: str) -> bool:
        return re.fullmatch(self._source, text, re.VERBOSE) is not None


class Program(Struct, frozen=True, forbid_unknown_fields=True):
    names: Names
    effect: ToolEffect = ToolEffect.WRITE
    operands: Literal[
        "mention", "text", "pattern", "read", "convert", "write", "alter", "remove", "copy", "move"
    ] = "mention"
    valued: Names = Names()
    text: Names = Names()
    output: Names = Names()
    code: Names = Names()
    chdir: Names = Names()
    flags: Names = Names()
    unsafe: Names = Names()
    in_place: Names = Names()
    obeys: Names = Names()
    dry: Names = Names()
    plain: Names = Names()
    knows: tuple[str, ...] = ("",)
    unknown: tuple[str, ...] = ()
    shares: tuple[str, ...] = ()
    uploads: tuple[str, ...] = ()
    saves: tuple[str, ...] = ()
    persists: tuple[str, ...] = ()
    installs: tuple[str, ...] = ()
    builds: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    sets_up: tuple[str, ...] = ()
    unpacks: tuple[str, ...] = ()
    recurses: tuple[str, ...] = ()
    hides: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    send: tuple[str, ...] = ()
    destroy: tuple[str, ...] = ()
    secret: tuple[str, ...] = ()
    gate: tuple[str, ...] = ()
    alters: tuple[str, ...] = ()
    opens: tuple[str, ...] = ()
    quiet: tuple[str, ...] = ()
    rehearses: tuple[str, ...] = ()
    forced: bool = False
    verbs: bool = False
    depth: int = 5
    nouns: int = 0
    tasks: bool = False
    filters: bool = False
    connects: Literal["", "request", "database", "cluster", "host"] = ""
    network: bool = False
    statements: Literal["", "sql", "http"] = ""
    inline: Names = Names()


class Wrapper(Struct, frozen=True, forbid_unknown_fields=True):
    names: Names
    after: tuple[str, ...] = ("",)
    valued: Names = Names()
    code: Names = Names()
    chdir: Names = Names()
    flags: Names = Names()
    ends: Names = Names()
    skip: int = 0
    joins: bool = False
    remote: bool = False
    transparent: bool = False


class KnownPaths(Struct, frozen=True, forbid_unknown_fields=True):
    temporary: tuple[str, ...]
    system_programs: Names
    secrets: tuple[str, ...]
    secret_folders: tuple[str, ...]
    gate: tuple[str, ...]
    gate_folders: tuple[str, ...]
    persistent: tuple[str, ...]
    public: Expression
    program_folders: Expression
    set_up_scripts: Expression
    gate_keys: Expression
    artefacts: Expression
    devices: Expression
    vital: Expression


class Signs(Struct, frozen=True, forbid_unknown_fields=True):
    shells: Names
    destroy_verbs: Names
    read_verbs: Names
    gate_verbs: Names
    change_verbs: Names
    checking_tasks: Names
    remote_tasks: Names
    registries: Names
    package_commands: Names
    destructive_task: Expression
    steering_variable: Expression
    harmless_value: Expression
    database_variable: Expression
    remote_database: Expression
    harmless_names: Expression
    harmless_git_setting: Expression
    shared_branch: Expression
    local_cluster: Expression
    data_in_address: Expression
    fetched_code: Expression
    removes_from_home: Expression
    code_saves: Expression
    code_finds_home: Expression
    path_at_stake: Expression
    harmless_variable: Expression
    secret_variable: Expression
    sql: Expression
    http: Expression
    code_destroys: Expression
    code_sends: Expression
    code_reads_secret: Expression
    code_spawns: Expression
    code_writes: Expression
    plain_sed: Expression
    active_awk: Expression


class Knowledge(Struct, frozen=True):
    paths: KnownPaths
    signs: Signs
    programs: dict[str, Program]
    wrappers: dict[str, list[Wrapper]]
    secrets: dict[str, list[str]]
    """The hosts to which each credential belongs."""

    def knows(self, name: str) -> bool:
        return name in self.programs or name in self.wrappers or name in self.signs.shells


@cache
def knowledge() -> Knowledge:
    signs, programs = _load("signs.toml"), _load("programs.toml")
    wrappers: dict[str, list[Wrapper]] = {}
    for wrapper in msgspec.convert(programs["wrapper"], list[Wrapper], dec_hook=_build):
        for name in wrapper.names:
            wrappers.setdefault(name, []).append(wrapper)
    entries = msgspec.convert(programs["program"], list[Program], dec_hook=_build)
    return Knowledge(
        msgspec.convert(signs["paths"], KnownPaths, dec_hook=_build),
        msgspec.convert(signs["signs"], Signs, dec_hook=_build),
        {name: entry for entry in entries for name in entry.names},
        wrappers,
        signs["secrets"],
    )


def _load(name: str) -> dict[str, Any]:
    return tomllib.loads(files("demur.kinds.actions.shell").joinpath(name).read_text(encoding="utf-8"))


def _build(kind: type, text: str) -> Names | Expression:
    return Names(text.split()) if kind is Names else Expression(text)
