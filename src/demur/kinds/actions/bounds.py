"""What the operator lets commands and file tools do without asking: the manifest's `[shell]` table.

An allowance is one entry of it, written as `demur hook allow` takes it: `make ship *` or `--host api.example.com`.
"""

import re
import shlex
from collections.abc import Iterable
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

HOST, SECRET, PATH, TOOL = "--host ", "--secret ", "--path ", "--tool "

_HOST_PATTERN = re.compile(r"(?:\*\.)?[a-z\d_-]+(?:\.[a-z\d_-]+)*")


class Shell(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    allow: list[str] = []
    """Simple commands, with `*` as a wildcard, that count as ordinary writes."""
    hosts: list[str] = []
    """Where data may be sent. `*.example.com` covers subdomains."""
    secrets: dict[str, list[str]] = {}
    """For a variable, or a command that prints a credential, the hosts to which it may be shown."""
    writable: list[str] = []
    """Files outside the project that may be written. `*` covers any depth."""

    def __post_init__(self) -> None:
        for command in self.allow:
            if not command.split() or not command.isprintable() or "*" in command.split()[0]:
                raise ValueError(
                    f"{command!r} is not one command that starts with a program, as 'rm -rf build*' is"
                )
        for host in (*self.hosts, *(host for hosts in self.secrets.values() for host in hosts)):
            if not _HOST_PATTERN.fullmatch(host.lower()):
                raise ValueError(f"{host!r} can never match: give a host's name alone, or *.example.com")
        for path in self.writable:
            if not path.startswith(("/", "~/")) or {"", ".", ".."} & set(path.split("/")[1:]):
                raise ValueError(f"{path!r} can never match: give a whole path, such as ~/notes/*")

    def granting(self, allowances: Iterable[str]) -> Self:
        """Raises ValueError for one that can never match."""
        given = list(allowances)

        def of(option: str) -> list[str]:
            return [each.removeprefix(option) for each in given if each.startswith(option)]

        secrets = {name: list(hosts) for name, hosts in self.secrets.items()}
        for name, _, host in (each.rpartition("=") for each in of(SECRET)):
            if not name:
                raise ValueError("a secret is allowed as NAME=HOST, such as API_TOKEN=api.example.com")
            secrets.setdefault(name, []).append(host)
        commands = [each for each in given if not each.startswith((HOST, SECRET, PATH, TOOL))]
        hosts, writable = self.hosts + of(HOST), self.writable + of(PATH)
        return replace(self, allow=self.allow + commands, hosts=hosts, secrets=secrets, writable=writable)


def as_arguments(allowance: str) -> str:
    """Quoted for a shell."""
    return shlex.join(allowance.split(" ", 1) if allowance.startswith("--") else [allowance])


def as_manifest_entry(allowance: str) -> str:
    key = {HOST: "hosts", SECRET: "secrets", PATH: "writable"}
    option = next((each for each in key if allowance.startswith(each)), "")
    return f"add {allowance.removeprefix(option)!r} to shell.{key.get(option, 'allow')} in the manifest"
