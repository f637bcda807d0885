"""Builds the case for a call that sends a message, receives one, or acts on one."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from demur.core.case import Case, Evidence, Origin, Party
from demur.core.errors import InputError
from demur.core.findings import Code, Finding
from demur.files.reading.fields import encodable
from demur.kinds.actions import fields
from demur.kinds.actions.analysis import Analyser
from demur.kinds.actions.calls import Call
from demur.kinds.actions.delegation.envelope import Envelope, ForgedError, Purpose, Seal
from demur.kinds.actions.delegation.rights import Rights
from demur.kinds.actions.manifest import ACCEPT, DELEGATE, Agent, Manifest
from demur.kinds.actions.reader import ActionReader, binding_of, facts

_ToolName = Annotated[str, Meta(min_length=1, max_length=200)]


class Offer(Struct, frozen=True, kw_only=True):
    """The arguments of `delegate`."""

    recipient: str
    body: str = ""
    tools: Annotated[list[_ToolName], Meta(max_length=200)] = []


class DelegationReader(ActionReader):
    """Checks all that the manifest and the signature settle. `envelope.examine` checks what changes with time."""

    def __init__(self, manifest: Manifest, analyser: Analyser, seal: Seal) -> None:
        super().__init__(manifest, analyser)
        self.seal = seal

    def from_call(self, call: Call) -> Case:
        if not (self.manifest.agents or call.delegation):
            return super().from_call(call)
        try:
            envelope = self._open(call)
        except ForgedError as error:
            return _with(super().from_call(call), [Finding(Code.DELEGATION_FORGED, str(error))])
        if envelope is None:
            case = _with(super().from_call(call), self._alone(call))
        else:
            call = inherit(call, envelope)
            case = _with(self._chained(call, envelope), self._delegated(call, envelope))
        return self._sending(case, call, envelope) if call.tool == DELEGATE else case

    def _open(self, call: Call) -> Envelope | None:
        if call.tool == ACCEPT:
            return self.seal.open(call.delegation, Purpose.MESSAGE)
        return self.seal.open(call.delegation, Purpose.HANDLE) if call.delegation else None

    def _alone(self, call: Call) -> Iterator[Finding]:
        if not self.manifest.acts_alone(call.agent):
            yield Finding(Code.DELEGATION_MISSING, f"{call.agent} acts only on a message")

    def _chained(self, call: Call, envelope: Envelope) -> Case:
        case = super().from_call(call)
        messages = [link.id for link in envelope.chain]
        evidence = [
            *facts(fields.MESSAGE, messages),
            *facts(fields.RECEIPT, [link.receipt for link in envelope.chain if link.receipt]),
            *facts(fields.PROFILE, [self._agent(name).profile for name in envelope.senders]),
            *facts(fields.EXPIRES, [envelope.expires.isoformat()]),
            *facts(fields.NONCE, [envelope.nonce] if call.tool == ACCEPT else []),
            Evidence(fields.BODY, envelope.body),
        ]
        return _bound(replace(case, evidence=(*case.evidence, *evidence)), envelope.senders, messages)

    def _delegated(self, call: Call, envelope: Envelope) -> Iterator[Finding]:
        last = envelope.chain[-1]
        if call.agent != last.recipient:
            yield Finding(Code.DELEGATION_REDIRECTED, f"message {last.id} is for {last.recipient}")
        # The manifest may have changed since the messages were signed.
        yield from self._route([*envelope.senders, last.recipient])
        if call.tool in (DELEGATE, ACCEPT):
            return
        yield from self._excess([call.tool], envelope.senders[0], envelope)
        accepts = self._agent(call.agent).accepts
        for profile in self._other_profiles(call.agent, envelope.senders):
            if not any(fnmatchcase(call.tool, pattern) for pattern in accepts.get(profile, ())):
                detail = f"{call.agent} does not use {call.tool} for the profile {profile!r}"
                yield Finding(Code.PROFILE_BOUNDARY, detail)

    def _sending(self, case: Case, call: Call, parent: Envelope | None) -> Case:
        offer = read_offer(call)
        senders = [*(parent.senders if parent else ()), call.agent]
        findings = [*self._route([*senders, offer.recipient]), *self._excess(offer.tools, senders[0], parent)]
        crossed = self._other_profiles(offer.recipient, senders)
        declared = offer.recipient in self._agent(call.agent).delegates_to
        findings += [
            Finding(Code.PROFILE_BOUNDARY, f"{offer.recipient} takes no message from the profile {profile!r}")
            for profile in crossed
            if declared and profile not in self._agent(offer.recipient).accepts
        ]
        # A body is the sender's own words, even where it repeats a trusted request.
        origins = {"body": Origin.UNTRUSTED, "recipient": Origin.VERIFIED if declared else Origin.UNTRUSTED}
        evidence = [
            replace(item, origin=origins.get(fields.argument_name(item.id) or "", item.origin))
            for item in case.evidence
        ]
        if crossed:
            trait = f"{fields.TRAIT}[{len(case.system_values(fields.TRAIT))}]"
            evidence.append(Evidence(trait, fields.CROSSES_PROFILE, Origin.SYSTEM, volatile=True))
        case = _with(replace(case, evidence=tuple(evidence)), findings)
        # The request is signed into the message, so an approval of the message must cover it too.
        return _bound(case, [offer.recipient] if declared else [], [call.request])

    def _route(self, agents: list[str]) -> Iterator[Finding]:
        for sender, recipient in pairwise(agents):
            if recipient not in self._agent(sender).delegates_to:
                yield Finding(Code.DELEGATION_NOT_ALLOWED, f"{sender} may not delegate to {recipient[:200]}")
        if (depth := len(agents) - 1) > (limit := self.manifest.limits.delegation_depth):
            yield Finding(Code.DELEGATION_TOO_DEEP, f"{depth} messages, and the limit is {limit}")

    def _excess(self, tools: list[str], first_sender: str, held: Envelope | None) -> Iterator[Finding]:
        if lacking := [tool for tool in tools if not self.manifest.grants(first_sender, tool)]:
            yield Finding(Code.DELEGATION_WIDENED, f"{first_sender} does not hold {', '.join(lacking)}")
        elif held and (lacking := Rights(self.seal.key()).lacking(held.rights, map(encodable, tools))):
            detail = f"message {held.chain[-1].id} does not pass on {', '.join(lacking)}"
            yield Finding(Code.DELEGATION_WIDENED, detail)

    def _other_profiles(self, agent: str, senders: list[str]) -> list[str]:
        """Of the whole chain, so that a go-between cannot hide where a message began."""
        return sorted({self._agent(name).profile for name in senders} - {self._agent(agent).profile})

    def _agent(self, name: str) -> Agent:
        return self.manifest.agents.get(name, Agent())


def inherit(call: Call, envelope: Envelope) -> Call:
    """The signed request replaces the caller's, or a relayed body could pose as the principal's words."""
    return replace(
        call, principal=envelope.principal, request=envelope.request, episode=envelope.episode or call.episode
    )


def read_offer(call: Call) -> Offer:
    try:
        return msgspec.convert(call.arguments, Offer)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"not a message: {error}") from error


def _with(case: Case, findings: Iterable[Finding]) -> Case:
    added = (replace(finding, detail=encodable(finding.detail)) for finding in findings)
    return replace(case, findings=tuple(dict.fromkeys([*case.findings, *added])))


def _bound(case: Case, agents: list[str], context: list[str]) -> Case:
    """The agents can no longer approve the case, and an approval of it holds only in this context."""
    actors = dict.fromkeys([*case.actors, *(Party((name,), Origin.SYSTEM) for name in agents)])
    return replace(case, actors=tuple(actors), binding=binding_of([case.binding, context]))
