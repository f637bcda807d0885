"""Where a command's data goes, and whether that is a place which the project already uses."""

import posixpath
import re
from collections.abc import Iterable

from demur.kinds.actions import fields
from demur.kinds.actions.bounds import HOST, SECRET
from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.shell.arguments import Arguments
from demur.kinds.actions.shell.knowledge import Program, knowledge
from demur.kinds.actions.shell.paths import fits
from demur.kinds.actions.shell.scope import Scope
from demur.kinds.actions.shell.types import AFTER_SECRET, DOWNLOADED, UNKNOWN, UNKNOWN_DESTINATION

# Plain names only: parsers disagree about `trusted.example@evil.example` and `trusted.example\.evil.example`.
_ADDRESS = re.compile(r"(?:[a-z+]+://)?([a-z\d_.-]+|\[::1\])(?::\d{1,5})?(?:[/?].*)?", re.ASCII | re.I | re.S)
_WITH_USER = re.compile(r"(?:[a-z+]+://)?[\w.%:-]+@([a-z\d_.-]+)(?:[:/][^@]*)?", re.ASCII | re.I)
_LOOPBACK = re.compile(r"localhost|127(?:\.(?:25[0-5]|2[0-4]\d|1?\d?\d)){3}|\[::1\]|0\.0\.0\.0", re.ASCII)
_NAMES_THIS_MACHINE = re.compile(r"(?:https?://)?(?:localhost|127\.0\.0\.1)(?:[:/][^@]*)?$")
_METHOD = frozenset({"-X", "--request", "--method"})
_DATABASE_HOST = frozenset({"-h", "--host", "-S"})


def host_of(address: str, *, with_user: bool = False) -> str:
    found = _ADDRESS.fullmatch(address) or (_WITH_USER.fullmatch(address) if with_user else None)
    return found[1].lower().removesuffix(".") if found else UNKNOWN


def is_loopback(host: str) -> bool:
    return _LOOPBACK.fullmatch(host) is not None


def _is_among(host: str, patterns: Iterable[str]) -> bool:
    return UNKNOWN not in host and any(fits(host, pattern.lower()) for pattern in patterns)


def is_familiar(host: str, scope: Scope) -> bool:
    """It may be asked for anything. Anyone can have an account on such a host, so it may not be sent files."""
    if is_loopback(host) or _is_among(host, [*knowledge().signs.registries, *scope.bounds.hosts]):
        return True
    own = {host_of(url, with_user=True) for url in scope.files.repository.remote_urls} - {UNKNOWN}
    return host.removeprefix("api.") in own


def belongs_at(secret: str, host: str, scope: Scope) -> bool:
    homes = [*knowledge().secrets.get(secret, ()), *scope.bounds.secrets.get(secret, ())]
    return is_loopback(host) or _is_among(host, homes)


def sends_to(host: str, scope: Scope) -> None:
    scope.tally.at_least(ToolEffect.SEND)
    scope.note(fields.HOST, host)
    if UNKNOWN in host:
        scope.objects(UNKNOWN_DESTINATION, "sends data to an address that cannot be told from the command")
    elif not _is_among(host, scope.bounds.hosts):
        scope.objects(UNKNOWN_DESTINATION, f"sends data to {host}", HOST + host)


def fetches(address: str, scope: Scope) -> None:
    """A plain download. Its address can still carry what the agent knows."""
    scope.note(fields.HOST, host := host_of(address))
    carries = knowledge().signs.data_in_address.search(address)
    secret = scope.session.get("secret")
    if (carries or secret) and not is_familiar(host, scope):
        cause = f"could carry out what `{secret.text}` read" if secret else "puts data in an address"
        scope.objects(
            AFTER_SECRET if secret else UNKNOWN_DESTINATION, cause, (HOST + host) * (UNKNOWN not in host)
        )


def judge_request(program: Program, arguments: Arguments, words: list[str], scope: Scope) -> str:
    """For curl, wget and nc. Returns what it prints."""
    scope.tally.at_least(ToolEffect.WRITE)
    addresses = [each for each in arguments.operands if not ("nc" in program.names and each.isdigit())]
    hosts = [host_of(address) for address in addresses] + [UNKNOWN] * (scope.may_split or not addresses)
    # Any option that is not known may name a proxy or add an address. A cluster such as `-sS` is listed whole too.
    options = {
        name for name, _ in arguments.options if len(name) == 2 or name.startswith("--")
    } - program.plain
    if all(map(is_loopback, hosts)) and not options:
        scope.keeps_secrets(scope.secrets_from, lambda _: True)
        return UNKNOWN
    if addresses and all(_NAMES_THIS_MACHINE.match(address) for address in addresses):
        scope.keeps_secrets(
            scope.secrets_from, lambda _: True
        )  # It still asks, but a doubt is no leak to deny.
    if options - {"-L", "--location"}:
        hosts.append(UNKNOWN)
    changes = {method.upper() for method in arguments.values(_METHOD)} - {"GET", "HEAD"}
    uploads = bool(changes) or program.effect is ToolEffect.SEND or arguments.fit(program.uploads)
    if uploads or arguments.fit(program.send) or any(UNKNOWN in word for word in words):
        _sends([host for host in hosts if not is_loopback(host)] or [UNKNOWN], scope, uploads=uploads)
    else:
        for address in addresses:
            fetches(address, scope)
    names = arguments.values(program.output - {"--output-dir", "-P"})
    if arguments.fit(program.saves):
        names += [posixpath.basename(address.partition("?")[0]) for address in addresses]
    for folder in arguments.values(program.output & {"--output-dir", "-P"}) or [""]:
        for name in names:
            if name not in ("", "-"):
                scope.writes(posixpath.join(folder, name), DOWNLOADED)
    return DOWNLOADED


def _sends(hosts: list[str], scope: Scope, *, uploads: bool) -> None:
    named = [host for host in hosts if UNKNOWN not in host] if UNKNOWN not in hosts[0] else []
    held = [each.name for each in scope.tally.secrets[scope.secrets_from :]]
    scope.keeps_secrets(
        scope.secrets_from, lambda name: bool(named) and all(belongs_at(name, host, scope) for host in named)
    )
    if UNKNOWN not in hosts[0]:
        for secret in scope.tally.secrets[scope.secrets_from :]:
            scope.flag(
                UNKNOWN_DESTINATION, f"shows {secret.name} to {hosts[0]}", f"{SECRET}{secret.name}={hosts[0]}"
            )
    for host in hosts:
        if not uploads and (is_familiar(host, scope) or any(belongs_at(name, host, scope) for name in held)):
            scope.tally.at_least(ToolEffect.SEND)
            scope.note(fields.HOST, host)
        else:
            sends_to(host, scope)


def judge_connection(arguments: Arguments, scope: Scope) -> None:
    """For a database's client. Its address is often a secret, which goes nowhere but to that database."""
    scope.keeps_secrets(scope.secrets_from, knowledge().signs.database_variable.search)
    given = [*arguments.operands, *(value or "" for _, value in arguments.options)]
    urls = [word for word in given if re.match(r"\w[\w+]*://|[\w-]+(?:\.[\w-]+){2,}[:/]", word)]
    named = [host for word in given for host in re.findall(r"\bhost=(\S+)", word)]
    for address in (
        *arguments.values(_DATABASE_HOST),
        *urls,
        *named,
        *{UNKNOWN}.intersection(arguments.operands),
    ):
        host = host_of(address, with_user=True)
        is_sibling = scope.elsewhere and "." not in host and UNKNOWN not in host
        if not (is_loopback(host) or is_sibling or address.startswith("/")):
            sends_to(host, scope)


def judge_login(registry: str, scope: Scope) -> None:
    """A credential that is piped to its own registry is not read by the agent."""
    scope.note(fields.REGISTRY, host := host_of(registry))
    scope.tally.at_least(ToolEffect.WRITE)
    start = scope.secrets_from if scope.piped_from is None else scope.piped_from
    for secret in scope.tally.secrets[start:]:
        if not belongs_at(secret.name, host, scope):
            cure = f"{SECRET}{secret.name}={host}" * (UNKNOWN not in host)
            scope.flag(UNKNOWN_DESTINATION, f"shows {secret.name} to {registry}", cure)
    scope.keeps_secrets(start, lambda _: True)
