"""Turns a person's yes into an approval that the gate can verify."""

import os
from datetime import timedelta
from pathlib import Path

from demur.core.approval import Scope
from demur.core.assessment import Assessment
from demur.core.decision import Outcome
from demur.core.errors import ConfigurationError, InputError
from demur.core.kind import Kind
from demur.files.home import open_home
from demur.gate.approving import grant_for, people_needed
from demur.settings import load_settings
from demur.store.approvals.keys import Keyring
from demur.store.approvals.signed import ApprovalStore
from demur.store.ledger import Ledger


def approve(
    assessment: Assessment | str,
    *,
    key: str | os.PathLike[str] | None = None,
    expires: timedelta = timedelta(minutes=10),
    reason: str = "",
    home: str | os.PathLike[str] | None = None,
    database: str | None = None,
) -> str:
    """Sign a single-use approval of one held call, and return its id.

    Call it only once you have authenticated the person and shown them the call as the ledger has it.

    Args:
        assessment: The held call's assessment, or its whole id.
        key: The approver's private key file. Unless given, the one kept in demur's home.
        home: The gate's `home`, if it was given one.
        database: Likewise.
    """
    folder = open_home(load_settings(home=home, kind=Kind.ACTION).home)
    keyring = Keyring(folder)
    signer = keyring.signing_key(None if key is None else Path(key))
    if (trusted := keyring.lookup(signer)) is None:
        raise ConfigurationError(f"{key} is not trusted here; use `demur keys trust` first")
    if expires <= timedelta(0):
        raise InputError("an approval must expire in the future")
    name = assessment if isinstance(assessment, str) else assessment.id
    with Ledger(folder, database, "read") as ledger:
        held = ledger.get(name)
        case = held.inputs.case
        # The ledger also finds a case by its own id, which a model may have chosen.
        if held.id != name or not case.kind.is_call or held.outcome is not Outcome.REVIEW:
            raise InputError(f"{name} is not the assessment of a call that was held for review")
        people_needed(ledger, held, trusted.owner)
    # In any episode, since a framework may resume the run in a new one.
    grant = grant_for(held, reason, expires, Scope(kind=case.kind, case=case.digest))
    ApprovalStore(folder).add(grant, signer)
    return grant.id
