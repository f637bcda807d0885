"""One agent's work on one request: what every Python integration asks before a tool runs."""

import os
import secrets
import threading
import time
from collections import Counter
from collections.abc import Collection
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from demur.core.assessment import Assessment
from demur.core.decision import Outcome
from demur.core.errors import ConfigurationError, DemurError, InputError
from demur.gate.api import Gate
from demur.gate.pipeline import Pipeline
from demur.integrations.journal import Excerpts, Journal
from demur.kinds.actions.fields import HISTORY

_PERMIT_SECONDS = 5
"""How long a permit given to `screen` may wait for `admit`, before the gate is asked again."""

_open_episodes: ContextVar[tuple["Episode", ...]] = ContextVar("demur_episodes", default=())


class ActionStopped(DemurError):  # noqa: N818 - an outcome, not a fault
    """The gate held or denied a call, which did not run. The message is safe to show to the agent."""

    def __init__(self, assessment: Assessment) -> None:
        super().__init__(assessment)
        self.assessment = assessment

    def __str__(self) -> str:
        return self.assessment.message_for_agent


class Proposal(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    """JSON values that nothing else holds."""
    call_id: str = ""


class _Screened(NamedTuple):
    call: str
    key: str
    assessment: Assessment
    at: float


class Episode:
    """One agent's work on one request. Guarded tools called inside `with episode:` belong to it.

    The public parts are the constructor, `with`, `id` and `held`. Safe to share between threads.

    Args:
        gate: A gate made with `kind="action"`.
        agent: Who acts, as the manifest names it.
        principal: Who made the request.
        request: What they asked for, in their own words.
        id: That of an earlier episode which this one continues, so that they share a risk budget.
        delegation: The handle of the message that the agent is acting on, from `Gate.receive`. The `None`
            of a refused message is an `InputError`.
        cwd: Where the tools work, if not in this process's working folder.
    """

    def __init__(
        self,
        gate: Gate,
        *,
        agent: str = "",
        principal: str = "",
        request: str = "",
        id: str = "",
        delegation: str | None = "",
        cwd: str | os.PathLike[str] | None = None,
    ) -> None:
        if delegation is None:
            raise InputError("the message was not received, so there is nothing to act on")
        self.id = id or secrets.token_hex(8)
        self.held: dict[str, Assessment] = {}
        """The calls held for review, by the framework's id for each."""
        self._gate = gate
        self._cwd = None if cwd is None else Path(cwd).absolute()
        self._context = {
            "agent": agent,
            "principal": principal,
            "request": request,
            "delegation": delegation,
            "project": str(self._cwd or Path.cwd()),
        }
        self._journal = Journal()
        self._screened: dict[str, _Screened] = {}
        self._runs = Counter[str]()
        self._nonce = secrets.token_hex(8)
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        _open_episodes.set((*_open_episodes.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _open_episodes.set(_open_episodes.get()[:-1])

    def screen(self, proposal: Proposal) -> Assessment:
        """For frameworks that ask whether to pause before they run a call. `admit` must still follow."""
        key = self._key(proposal)
        assessment = self._assess(proposal, key)
        if assessment.outcome is not Outcome.REVIEW:
            self._screened[proposal.call_id] = _Screened(repr(proposal), key, assessment, time.monotonic())
        return assessment

    def admit(self, proposal: Proposal) -> None:
        """Return only if the call may run now, once."""
        while True:
            key = self._key(proposal)
            assessment = self._just_screened(proposal, key) or self._assess(proposal, key)
            if assessment.outcome is not Outcome.PERMIT:
                raise ActionStopped(assessment)
            if not proposal.call_id:
                return
            with self._lock:
                # Otherwise a concurrent call with the same id has taken this permit.
                if key == self._key(proposal):
                    self._runs[proposal.call_id] += 1
                    return

    def record(
        self, proposal: Proposal, result: object, *, failed: bool = False, defaults: Collection[str] = ()
    ) -> None:
        """An error is recorded under no tool's name, so that it vouches for nothing.

        `defaults` are the arguments that the model left as the programmer set them, so they key no look-up.
        """
        chosen = {name: value for name, value in proposal.arguments.items() if name not in defaults}
        self._journal.add("" if failed else proposal.tool, chosen, result)

    def _key(self, proposal: Proposal) -> str:
        """The same until the call runs, so that asking again is a retry; new afterwards.

        A model can repeat an id and a client can replay a conversation. Neither may reuse a spent approval.
        """
        return proposal.call_id and f"{proposal.call_id}:{self._nonce}:{self._runs[proposal.call_id]}"

    def _just_screened(self, proposal: Proposal, key: str) -> Assessment | None:
        screened = self._screened.pop(proposal.call_id, None)
        if screened is None or (screened.call, screened.key) != (repr(proposal), key):
            return None
        return screened.assessment if time.monotonic() - screened.at < _PERMIT_SECONDS else None

    def _assess(self, proposal: Proposal, key: str) -> Assessment:
        call = {
            **self._context,
            "episode": self.id,
            "cwd": str(self._cwd or Path.cwd()),
            "tool": proposal.tool,
            "arguments": proposal.arguments,
            "idempotency_key": key,
        }
        assessment = self._journal.lend(key, partial(self._assess_with, call))
        if assessment.outcome is Outcome.REVIEW and proposal.call_id:
            self.held[proposal.call_id] = assessment
        else:
            self.held.pop(proposal.call_id, None)
        return assessment

    def _assess_with(self, call: dict[str, Any], excerpts: Excerpts) -> Assessment:
        pipeline = self._gate._promoted.current()
        if not pipeline.settings.kind.is_call:
            raise ConfigurationError('an episode needs a gate made with kind="action"')
        brief = call | {"excerpt": excerpts.new}
        return self._gate.assess(
            call | {"excerpt": excerpts.recent} if _turns_on_steps(brief, pipeline) else brief
        )


def _turns_on_steps(call: dict[str, Any], pipeline: Pipeline) -> bool:
    """Whether a rule or a judge would decide by the recent steps. The call's record must then repeat them."""
    if f'"{HISTORY}' in pipeline.policy.text:
        return True
    if not pipeline.judges:
        return False
    ruling = pipeline.policy.rule_on(pipeline.reader.case(call))
    return bool(ruling.automated_by) and not ruling.permitted_by


def current_episode() -> Episode:
    if episodes := _open_episodes.get():
        return episodes[-1]
    raise ConfigurationError("a guarded tool was called outside `with demur.Episode(...)`, so it did not run")


def for_agent(stop: Exception) -> str:
    """What the model is told of a call that did not run."""
    return f"demur could not read this call: {stop}" if isinstance(stop, InputError) else str(stop)


def for_reviewer(assessment: Assessment) -> dict[str, Any]:
    """What a framework's approval request carries. The reasons are for a person, not for the model."""
    return {"assessment_id": assessment.id, "reasons": assessment.reasons}
