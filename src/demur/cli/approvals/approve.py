"""`demur approve` and `demur revoke`."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from demur.cli import homes, options
from demur.cli.output import notice
from demur.core.errors import ConfigurationError, InputError, LedgerError
from demur.core.kind import Kind

if TYPE_CHECKING:
    from demur.core.approval import Scope
    from demur.settings import Settings


def approve(
    case: Annotated[
        str | None, typer.Option(metavar="ID", help="One exact case: an assessment id or sha256:DIGEST.")
    ] = None,
    rule: Annotated[list[str] | None, typer.Option(help="A rule that it covers. Repeatable.")] = None,
    source: Annotated[
        list[str] | None, typer.Option(help="Who may act: a name, address or CIDR range. Repeatable.")
    ] = None,
    target: Annotated[
        list[str] | None, typer.Option(help="On what: a name, address or CIDR range. Repeatable.")
    ] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=VALUE", help="Narrow it to this value. Repeatable.")
    ] = None,
    kind: Annotated[Kind, typer.Option(help="What it is for, unless --case says.")] = Kind.ALERT,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="When it starts, with a zone. Default: now.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="When it ends, with a zone.")] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How long it lasts from its start: 90m, 8h, 7d.")
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="Let only one case use it, as always for one action.")
    ] = False,
    reason: Annotated[str, typer.Option(help="Recorded with every decision that it covers.")] = "",
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="Sign with this private key.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Add the token to this file, not to demur's home.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Sign an approval and print its id. Every part of the scope that you give must match."""
    from demur.store.approvals.keys import Keyring
    from demur.store.approvals.signed import ApprovalStore, Grant

    case = case and case.strip()
    if case is None or case.lower().startswith("sha256:"):
        settings = homes.find_for_kind(kind, config)
    else:
        settings = homes.find_for_assessment(case, config)
    home = homes.folder(settings)
    keyring = Keyring(home)
    signer = keyring.signing_key(key)
    if out is None and keyring.lookup(signer) is None:
        raise ConfigurationError(f"{key} is not trusted here; use `demur keys trust` first, or give --out")
    digest, kind = ("", kind) if case is None else _exact_case(settings, case, kind)
    scope = _scope(kind, digest, rule or [], source or [], target or [], where or [])
    not_before, not_after = _window(start, until, expires)
    if (scope.case or not scope.kind.is_event) and not_after <= datetime.now(UTC):
        raise InputError("this approval would run by the gate's clock, and its end has already passed")
    # An exact case needs no start, and one would trip on a signer whose clock is ahead of the gate's.
    unbounded = scope.case and start is None
    grant = Grant(
        scope=scope,
        not_before=None if unbounded else not_before,
        not_after=not_after,
        reason=reason,
        single_use=once or bool(scope.case and scope.kind.is_call),
    )
    if out is None:
        ApprovalStore(home).add(grant, signer)
    else:
        _append(out, grant.sign(signer))
    print(grant.id)


def revoke(
    approval_id: Annotated[str, typer.Argument(help="The id of a signed approval or a register's ticket.")],
    config: options.Config = None,
) -> None:
    """Withdraw an approval for good. Running gates see it in their next batch."""
    from demur.store.approvals.signed import ApprovalStore

    if not (approval_id := approval_id.strip()) or not approval_id.isprintable():
        raise InputError("give the id that `demur approve` printed, or a ticket's id")
    folders = homes.in_use(config)
    stores = [ApprovalStore(home) for home in folders]
    for store in stores:
        store.revoke(approval_id)
    if any(store.holds(approval_id) for store in stores):
        notice(f"revoked {approval_id}")
    elif (message := _message_named(approval_id, config)) == approval_id.lower():
        notice(f"revoked message {message} and all below it")
    elif message:
        notice(f"any token or ticket {approval_id} is void; for the message: demur agents revoke {message}")
    else:
        notice(
            f"{approval_id} is not stored here, so check its spelling; any token or ticket with it is void "
            f"for gates whose home is {' or '.join(map(str, folders))}"
        )


def _message_named(name: str, config: Path | None) -> str | None:
    from demur.kinds.actions.manifest import DELEGATE

    try:
        with homes.ledger(homes.find_for_assessment(name, config), "read") as ledger:
            assessment = ledger.get(name)
    except (InputError, LedgerError):  # A revocation needs no ledger.
        return None
    return assessment.id if assessment.inputs.case.rule == DELEGATE else None


def _scope(
    kind: Kind, digest: str, rules: list[str], sources: list[str], targets: list[str], where: list[str]
) -> "Scope":
    from demur.core.approval import Scope
    from demur.store.approvals.parties import read_parties

    conditions = [condition.partition("=") for condition in where]
    if not all(field and equals for field, equals, _ in conditions):
        raise InputError("--where takes FIELD=VALUE, such as data.url=/health")
    if not all(rule.strip() for rule in rules):
        raise InputError("--rule is empty")
    scope = Scope(
        kind=kind,
        case=digest,
        rules=tuple(rule.strip() for rule in rules),
        actors=read_parties(entry for each in sources for entry in each.split(",")),
        targets=read_parties(entry for each in targets for entry in each.split(",")),
        where=tuple((field, value) for field, _, value in conditions),
    )
    if not scope.anchored:
        raise InputError("say what is approved with --case, --rule, --source or --target")
    return scope


def _exact_case(settings: "Settings", name: str, kind: Kind) -> tuple[str, Kind]:
    if re.fullmatch(r"sha256:[0-9a-f]{64}", name.lower()):
        return name.lower(), kind
    if not name or name.lower().startswith("sha256:"):
        raise InputError("--case takes an assessment id, or sha256: and 64 hexadecimal digits")
    with homes.ledger(settings, "read") as ledger:
        assessment = ledger.get(name)
    # The ledger also finds cases by their own id, which a later record could reuse.
    if not assessment.id.startswith(name.lower()):
        raise InputError(
            f"{name} is a case's id; check its latest assessment, {assessment.id}, and give that"
        )
    case = assessment.inputs.case
    return case.digest, case.kind


def _window(start: str | None, until: str | None, expires: str | None) -> tuple[datetime, datetime]:
    from demur.files.times import parse_duration, parse_time

    # Many sensors stamp whole seconds, and an alert from this very second should be covered.
    not_before = datetime.now(UTC).replace(microsecond=0) if start is None else parse_time(start)
    if until is not None and expires is None:
        not_after = parse_time(until)
    elif expires is not None and until is None:
        try:
            not_after = not_before + parse_duration(expires)
        except OverflowError as error:
            raise InputError(f"--expires {expires} ends too far in the future") from error
    else:
        raise InputError("say when it ends with either --until TIME or --expires 8h")
    if not_after <= not_before:
        raise InputError("it must end after it starts; to cover past alerts, give --from too")
    return not_before, not_after


def _append(path: Path, token: str) -> None:
    try:
        earlier = path.read_bytes() if path.is_file() else b""
        if earlier.strip() and not earlier.lstrip().startswith(b"eyJ"):
            raise InputError(f"{path} holds something other than tokens; choose another file")
        with path.open("a", encoding="ascii") as file:
            file.write(("\n" if earlier and not earlier.endswith(b"\n") else "") + token + "\n")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
