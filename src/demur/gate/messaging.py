"""Sending and receiving messages. Each is assessed as an action, and only a permit is signed."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import msgspec
from msgspec.structs import replace

from demur.core.assessment import Assessment
from demur.core.decision import Outcome
from demur.core.errors import ConfigurationError, InputError
from demur.files.times import parse_duration
from demur.gate.pipeline import Pipeline
from demur.kinds.actions import fields
from demur.kinds.actions.calls import Call, read_call
from demur.kinds.actions.delegation.envelope import Envelope, Link, Purpose
from demur.kinds.actions.delegation.reader import DelegationReader, inherit, read_offer
from demur.kinds.actions.delegation.rights import Rights, biscuit
from demur.kinds.actions.manifest import ACCEPT, DELEGATE

_MOST_BYTES = 512 << 10
_LONGEST = timedelta(days=30)


@dataclass(frozen=True)
class Sent:
    """The decision on a message. Its id is the message's id."""

    assessment: Assessment
    message: str | None = field(default=None, repr=False)
    """What to hand to the recipient; None unless the gate permitted."""


@dataclass(frozen=True)
class Received:
    """The decision on receiving a message. Unless the gate permitted, all else is empty."""

    assessment: Assessment
    delegation: str | None = field(default=None, repr=False)
    """The handle that the recipient's calls carry."""
    sender: str = ""
    body: str = ""
    principal: str = ""
    request: str = ""
    origins: Mapping[str, str] = field(default_factory=dict)
    """For `body` and `request`, either `system` or `untrusted`."""


class Messenger:
    def __init__(self, pipeline: Pipeline) -> None:
        reader = pipeline.reader
        if not (isinstance(reader, DelegationReader) and reader.manifest.agents):
            raise ConfigurationError('messages need kind="action" and a manifest that declares the agents')
        biscuit()  # A missing extra must show before a permit is recorded.
        self._reader, self._pipeline, self._seal = reader, pipeline, reader.seal

    def send(self, record: Mapping[str, Any], parent: Received | str | None) -> Sent:
        """`record` is the call to `delegate`, without its tool or handle."""
        handle = parent.delegation if isinstance(parent, Received) else parent
        if parent is not None and not handle:
            raise InputError("the parent message was not received, so it passes on nothing")
        call = read_call({**record, "tool": DELEGATE, "delegation": handle})
        offer, lifetime = read_offer(call), _lifetime(call.arguments["expires"])
        call = replace(call, arguments=call.arguments | {"tools": sorted(set(offer.tools))})
        _check_size(call, offer.body)
        self._seal.ensure_key(self._pipeline.ledger)
        assessment = self._assess(call)
        if assessment.outcome is not Outcome.PERMIT:
            return Sent(assessment)

        rights, expires = Rights(self._seal.key()), assessment.inputs.now + lifetime
        above = self._seal.open(handle, Purpose.HANDLE) if handle else None
        call = inherit(call, above) if above else call
        link = Link(id=assessment.id, sender=call.agent, recipient=offer.recipient)
        envelope = Envelope(
            chain=(*above.chain, link) if above else (link,),
            body=offer.body,
            principal=call.principal,
            request=call.request,
            episode=call.episode,
            expires=min(expires, above.expires) if above else expires,
            nonce=secrets.token_hex(16),
            rights=rights.narrow(above.rights, offer.tools) if above else rights.grant(offer.tools),
        )
        return Sent(assessment, self._seal.sign(envelope, Purpose.MESSAGE))

    def receive(self, message: str, recipient: str) -> Received:
        assessment = self._assess(read_call({"tool": ACCEPT, "agent": recipient, "delegation": message}))
        if assessment.outcome is not Outcome.PERMIT:
            return Received(assessment)
        envelope = self._seal.open(message, Purpose.MESSAGE)
        *above, last = envelope.chain
        accepted = replace(envelope, chain=(*above, replace(last, receipt=assessment.id)))
        trusted = assessment.inputs.case.system_values(fields.REQUEST)
        return Received(
            assessment,
            delegation=self._seal.sign(accepted, Purpose.HANDLE),
            sender=last.sender,
            body=envelope.body,
            principal=envelope.principal,
            request=envelope.request,
            origins={"body": "untrusted", "request": "system" if trusted else "untrusted"},
        )

    def _assess(self, call: Call) -> Assessment:
        return self._pipeline.assess([self._reader.from_call(call)])[0]


def _lifetime(expires: object) -> timedelta:
    lifetime = parse_duration(str(expires))
    if lifetime > _LONGEST:
        raise InputError(f"a message may last at most {_LONGEST.days} days")
    return lifetime


def _check_size(call: Call, body: str) -> None:
    try:
        size = len(
            msgspec.json.encode([body, call.arguments["tools"], call.principal, call.request, call.episode])
        )
    except UnicodeError as error:
        raise InputError("a message must be valid Unicode") from error
    if size > _MOST_BYTES:
        raise InputError(f"a message and its request may hold at most {_MOST_BYTES >> 10} KiB")
