"""Decides what token holders submit: a pipeline for each kind of case, all on one ledger."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any, Protocol

from demur.core.assessment import Assessment
from demur.core.case import Case, Kind
from demur.core.errors import ConfigurationError, DemurError, InputError
from demur.files.home import open_home
from demur.gate.assembly import assemble
from demur.gate.parts import Remarks, make_reader
from demur.gate.pipeline import Pipeline
from demur.readers.fields import DuplicateKeys
from demur.readers.interface import CaseReader
from demur.readers.json_stream import json_object
from demur.server.tokens import Token
from demur.settings import CONFIG_NAME, Settings, load_settings


class NotAllowedError(DemurError):
    """The token is good, but not for this."""


class Profile(Protocol):
    """Reads one host's own description of a tool call, and brings the policy that judges it."""

    pipeline: Pipeline

    def case(self, event: bytes, *, project: str, protected: Sequence[str], agent: str) -> Case: ...


class ResidentGate:
    def __init__(
        self,
        given: Mapping[str, Any],
        profiles: Mapping[str, Callable[[Settings], Profile]],
        remarks: Remarks,
    ) -> None:
        """`given` are the arguments of `load_settings`."""
        configured = load_settings(**given)
        self.kind = configured.kind
        # Loaded again for each kind, since only alerts may take settings from the working folder.
        self._settings = {kind: load_settings(**{**given, "kind": kind}) for kind in Kind}
        if configured.home != self._settings[Kind.ACTION].home:
            raise ConfigurationError(
                f"./{CONFIG_NAME} moves demur's home; name it with --config if you trust it"
            )
        self.home = open_home(configured.home)
        self._readers: dict[Kind, CaseReader] = {}
        self._pipelines: dict[Kind, Pipeline] = {}
        self.profiles: dict[str, Profile] = {}
        self._alert_reader = cache(self._make_alert_reader)
        with ExitStack() as stack:
            for kind, settings in self._settings.items():
                judged = settings if kind is self.kind else settings.without_judges()
                self._readers[kind], self._pipelines[kind] = assemble(judged, remarks)
                stack.callback(self._pipelines[kind].close)
                if remarks.unreadable:
                    raise InputError(str(remarks.unreadable[0]))
            for name, make in profiles.items():
                self.profiles[name] = make(self._settings[Kind.ACTION])
                stack.callback(self.profiles[name].pipeline.close)
            self.close = stack.pop_all().close

    def assess(self, body: bytes, kind: Kind, token: Token) -> Assessment:
        if token.agent and kind is not Kind.ACTION:
            raise NotAllowedError("this token belongs to an agent, so it may submit only kind=action")
        if kind is Kind.ALERT:
            case = (self._alert_reader(token.formats) if token.formats else self._readers[kind]).case(body)
        else:
            case = self._readers[kind].case(_as_agent(body, token.agent) if token.agent else body)
            _check_format(case, token)
        return self._pipelines[kind].assess([case])[0]

    def assess_event(
        self, body: bytes, profile: Profile, token: Token, project: str, protected: Sequence[str]
    ) -> Assessment:
        case = profile.case(body, project=project, protected=protected, agent=token.agent)
        _check_format(case, token)
        return profile.pipeline.assess([case])[0]

    def _make_alert_reader(self, formats: Sequence[str]) -> CaseReader:
        """A token narrows the gate's formats, and never adds to them."""
        allowed = [name for name in self._readers[Kind.ALERT].formats if name in formats]
        if not allowed:
            raise NotAllowedError("this token has none of the alert formats that this gate allows")
        return make_reader(self._settings[Kind.ALERT].model_copy(update={"formats": allowed}))


def _check_format(case: Case, token: Token) -> None:
    if token.formats and case.format not in token.formats:
        raise NotAllowedError(f"this token may not submit the format {case.format}")


def _as_agent(body: bytes, agent: str) -> dict[str, Any]:
    call = json_object(body)
    if isinstance(call, DuplicateKeys):
        raise InputError("not a tool call: a key is repeated")
    if call.get("agent") not in (None, "", agent):
        raise NotAllowedError(f"this token speaks only for the agent {agent}")
    return call | {"agent": agent}
