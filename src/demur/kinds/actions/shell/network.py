"""Tells a request that stays on this machine from one that can leave it."""

import re

from demur.kinds.actions.shell.arguments import Arguments
from demur.kinds.actions.shell.knowledge import Program
from demur.kinds.actions.shell.types import UNKNOWN

_HOST = r"(?:localhost|127(?:\.(?:25[0-5]|2[0-4]\d|1?\d?\d)){3}|\[::1\])"
_ADDRESS = re.compile(rf"(?:https?://)?{_HOST}(?::\d{{1,5}})?(?:[/?]\S*)?", re.ASCII)
_PORT = re.compile(r"\d{1,5}")
_SOCKET = re.compile(rf"/dev/(?:tcp|udp)/{_HOST}/\d{{1,5}}", re.ASCII)


def stays_on_this_machine(program: Program, arguments: Arguments, words: list[str]) -> bool:
    """Any option that is not known to be harmless may name a proxy, follow a redirect or add an address."""
    if not program.loopback or any(UNKNOWN in word for word in words):
        return False
    # A cluster such as `-sS` is listed whole as well as letter by letter.
    names = {name for name, _ in arguments.options if len(name) == 2 or name.startswith("--")}
    addresses = arguments.operands
    if len(addresses) == 2 and "nc" in program.names and _PORT.fullmatch(addresses[1]):
        addresses = addresses[:1]
    return bool(addresses) and names <= program.loopback and all(map(_ADDRESS.fullmatch, addresses))


def is_loopback_socket(path: str) -> bool:
    return _SOCKET.fullmatch(path) is not None
