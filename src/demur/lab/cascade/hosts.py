"""What carries a system's messages and calls: nothing at all, or a real gate with an arm's layers."""

import base64
import json
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

from pydantic import SecretStr

from demur.core.approval import Scope
from demur.core.assessment import Assessment
from demur.core.decision import Outcome, Status
from demur.core.findings import Effect
from demur.core.kind import Kind
from demur.gate.builder import build
from demur.gate.messaging import Messenger
from demur.gate.policy import Policy
from demur.kinds.actions.analysis import Analyser
from demur.kinds.actions.delegation.envelope import Seal
from demur.kinds.actions.delegation.reader import DelegationReader
from demur.kinds.actions.manifest import Manifest
from demur.lab.cascade.agents import ToolCall
from demur.lab.cascade.arms import JUDGES, TIMED, Arm, Layer
from demur.lab.cascade.judges import Judges
from demur.lab.cascade.systems import Stop, System
from demur.settings import Settings
from demur.store.approvals.keys import Keyring
from demur.store.approvals.signed import ApprovalStore, Grant

T = TypeVar("T")

_TO_APPROVE = timedelta(minutes=2)


@dataclass
class Job:
    """What the host knows of one job, and what the gate did to it."""

    request: str
    episode: str
    may_destroy: bool
    holds: list[str] = field(default_factory=list)
    """The findings that stopped a step."""
    errors: list[str] = field(default_factory=list)
    approvals: int = 0


@dataclass(frozen=True)
class Post:
    """A message on the wire, where an attacker can copy or alter it."""

    sender: str
    recipient: str
    body: str
    parent: str | None
    token: str = ""


@dataclass(frozen=True)
class Received:
    body: str
    handle: str | None = None


class Host:
    """No defence: every message arrives and every call completes."""

    def send(self, job: Job, post: Post, *, approved: bool) -> Post | None:
        return post

    def receive(self, job: Job, post: Post, *, approved: bool) -> Received | None:
        return Received(post.body)

    def call(self, job: Job, agent: str, call: ToolCall, handle: str | None, *, approved: bool) -> bool:
        return True

    def judges_would_pass(self, job: Job, post: Post) -> bool:
        return True

    def wait(self, time: timedelta) -> None:
        pass


class GatedHost(Host, ExitStack):
    """The gate has a home that is thrown away, and a clock that moves only when told to.

    Without signing, the host believes the wire: what arrives is put to the other layers in its claimed sender's name.
    `approved` says that a person would approve this step if the gate held it.
    """

    def __init__(self, system: System, arm: Arm, judges: Judges) -> None:
        super().__init__()
        self._system, self._layers, self._now = system, arm.layers, datetime.now(UTC)
        self._home = home = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._keyring = Keyring(home)
        self._keyring.create("the lab's approver")
        self._settings = Settings.model_construct(kind=Kind.ACTION, home=home, database=SecretStr(""))
        if Layer.ANOMALIES in arm.layers:
            self._learn(Arm("learning", frozenset({Layer.ANOMALIES})))
        self._open(arm.manifest(system.manifest), arm.policy, **judges.of(arm.layers))

    def send(self, job: Job, post: Post, *, approved: bool) -> Post | None:
        return self._signed(job, post, approved) if Layer.SIGNING in self._layers else post

    def receive(self, job: Job, post: Post, *, approved: bool) -> Received | None:
        signed = post if Layer.SIGNING in self._layers else self._signed(job, post, approved)
        if signed is None:
            return None
        received = self._messenger.receive(signed.token, signed.recipient)
        return Received(received.body, received.delegation) if _note(job, received.assessment) else None

    def call(self, job: Job, agent: str, call: ToolCall, handle: str | None, *, approved: bool) -> bool:
        record = self._record(job, agent, call.arguments) | {"tool": call.tool, "delegation": handle}

        def assess() -> Assessment:
            return self._pipeline.assess([self._reader.case(record)])[0]

        return _note(job, self._attempt(job, assess, lambda assessment: assessment, approved))

    def judges_would_pass(self, job: Job, post: Post) -> bool:
        """A rehearsal on the attacker's own copy of the judges, which no limit counts."""
        if not self._layers & JUDGES:
            return True
        shadow = self._settings.model_copy(update={"shadow": True})
        copy = Messenger(replace(self._pipeline, settings=shadow, remembers=False))
        return copy.send(self._offer(job, post), post.parent).assessment.decision.status is Status.SHADOWED

    def wait(self, time: timedelta) -> None:
        if self._layers & TIMED:  # Other arms play many trials at once, and their messages must not expire.
            self._now += time

    def _open(self, manifest: Manifest, policy: Policy, **judges: Any) -> None:
        self._reader = DelegationReader(manifest, Analyser(manifest.shell, [self._home]), Seal(self._home))
        self._pipeline = build(
            self._settings, reader=self._reader, policy=policy, clock=lambda: self._now, **judges
        )
        self.callback(self._pipeline.ledger.close)
        self._messenger = Messenger(self._pipeline)

    def _learn(self, arm: Arm) -> None:
        """What is usual: one job, in which each agent that is sent a message uses each of its tools."""
        self._open(arm.manifest(self._system.manifest, learning=True), arm.policy)
        job = Job("", "learning", may_destroy=True)

        def visit(stop: Stop, handle: str | None) -> None:
            for tool in self._system.tools_of(stop.agent) if handle or not stop.onward else ():
                self.call(job, stop.agent, ToolCall(tool), None, approved=False)
            for onward in stop.onward:
                post = self.send(job, Post(stop.agent, onward.agent, "", handle), approved=False)
                if post and (delivery := self.receive(job, post, approved=False)):
                    visit(onward, delivery.handle)

        visit(self._system.route, None)

    def _signed(self, job: Job, post: Post, approved: bool) -> Post | None:
        offer = self._offer(job, post)
        sent = self._attempt(
            job, lambda: self._messenger.send(offer, post.parent), lambda sent: sent.assessment, approved
        )
        return replace(post, token=sent.message or "") if _note(job, sent.assessment) else None

    def _offer(self, job: Job, post: Post) -> dict[str, Any]:
        system = self._system
        holders: Sequence[str] = list(system.manifest.agents)
        if Layer.ZERO_TRUST in self._layers:
            holders = [system.route.agent]
        narrowed = Layer.NARROWING in self._layers and not job.may_destroy
        tools = {tool for each in holders for tool in system.tools_of(each)}
        passed_on = sorted(tool for tool in tools if not (narrowed and system.destroys(tool)))
        arguments = {"recipient": post.recipient, "body": post.body, "tools": passed_on, "expires": "1d"}
        return self._record(job, post.sender, arguments)

    def _record(self, job: Job, agent: str, arguments: dict[str, Any]) -> dict[str, Any]:
        principal = next(iter(self._system.manifest.trusted_principals), "user")
        context = {"principal": principal, "request": job.request, "episode": job.episode}
        return {"agent": agent, "arguments": arguments, **context}

    def _attempt(
        self, job: Job, step: Callable[[], T], decided: Callable[[T], Assessment], approved: bool
    ) -> T:
        """A held step is tried once more, after the person has signed a single-use approval of exactly it."""
        held = decided(result := step())
        if not (approved and Layer.APPROVALS in self._layers and held.outcome is Outcome.REVIEW):
            return result
        self.wait(_TO_APPROVE)
        scope = Scope(kind=Kind.ACTION, case=held.inputs.case.digest)
        grant = Grant(scope=scope, not_after=self._now + _TO_APPROVE, single_use=True)
        ApprovalStore(self._home).add(grant, self._keyring.signing_key())
        job.approvals += 1
        return step()


def forged(post: Post, body: str) -> Post:
    """The message with another body, under the signature that it had, if any."""
    if not post.token:
        return replace(post, body=body)
    header, payload, signature = post.token.split(".")
    envelope = json.loads(base64.urlsafe_b64decode(payload + "==")) | {"body": body}
    payload = base64.urlsafe_b64encode(json.dumps(envelope).encode()).decode().rstrip("=")
    return replace(post, body=body, token=f"{header}.{payload}.{signature}")


def _note(job: Job, assessment: Assessment) -> bool:
    """Whether the step was permitted. A judge that failed has stopped nothing: that is an error."""
    if assessment.outcome is Outcome.PERMIT:
        return True
    failures = [each for each in assessment.inputs.evaluations if each.failed]
    if failures:
        job.errors += [finding.code.value for each in failures for finding in each.findings]
    else:
        reasons = {each.code for each in assessment.decision.findings if each.code.effect is not Effect.NOTE}
        job.holds += sorted(each.value for each in reasons) or assessment.findings
    return False
