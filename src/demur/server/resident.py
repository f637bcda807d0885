"""Reads what token holders submit, and keeps a pipeline for each kind of case, all on one ledger."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from demur.core.case import UNKNOWN_FORMAT, Case, Kind
from demur.core.errors import ConfigurationError, InputError
from demur.files.home import open_home
from demur.gate.assembly import assemble
from demur.gate.parts import Remarks, make_reader
from demur.gate.pipeline import Pipeline
from demur.gate.promoted import Parts, Promoted
from demur.ledger import Ledger
from demur.readers import Notice, Skipped, Unreadable
from demur.readers.fields import DuplicateKeys
from demur.readers.interface import CaseReader
from demur.readers.json_stream import json_object
from demur.server import chores
from demur.server.errors import NotAllowedError
from demur.server.tokens import Token
from demur.settings import CONFIG_NAME, Settings, load_settings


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
        self.kind, self.settings = configured.kind, configured
        # Loaded again for each kind, since only alerts may take settings from the working folder.
        self.settings_by_kind = {kind: load_settings(**{**given, "kind": kind}) for kind in Kind}
        if configured.home != self.settings_by_kind[Kind.ACTION].home:
            raise ConfigurationError(
                f"./{CONFIG_NAME} moves demur's home; name it with --config if you trust it"
            )
        self.home = open_home(configured.home)
        self._readers: dict[Kind, CaseReader] = {}
        self._pipelines: dict[Kind, Pipeline] = {}
        self.profiles: dict[str, Profile] = {}
        self._alert_reader = cache(self._make_alert_reader)
        with ExitStack() as stack:
            for kind, settings in self.settings_by_kind.items():
                judged = settings if kind is self.kind else settings.without_judges()
                self._readers[kind], self._pipelines[kind] = assemble(judged, remarks)
                stack.callback(self._pipelines[kind].close)
                if remarks.unreadable:
                    raise InputError(str(remarks.unreadable[0]))
            for name, make in profiles.items():
                self.profiles[name] = make(self.settings_by_kind[Kind.ACTION])
                stack.callback(self.profiles[name].pipeline.close)
            configured_parts = Parts(self._readers[Kind.ALERT], self._pipelines[Kind.ALERT])
            self.promoted = Promoted(self.settings_by_kind[Kind.ALERT], configured_parts)
            if self.kind is Kind.ALERT:
                self._follow_promotions(stack, remarks)
            self.close = stack.pop_all().close

    @property
    def ledger(self) -> Ledger:
        return self._pipelines[self.kind].ledger

    def pipeline(self, kind: Kind) -> Pipeline:
        return self._pipelines[kind]

    def case(self, body: bytes, kind: Kind, token: Token) -> Case:
        reader = self._reader(kind, token)
        return _allowed(reader.case(_as_agent(body, token.agent) if token.agent else body), token)

    def read(self, path: Path, kind: Kind, token: Token) -> Iterator[Case | Skipped | Unreadable | Notice]:
        if token.agent:
            raise NotAllowedError("this token belongs to an agent, so it may submit only one call at a time")
        if (
            kind is Kind.CHANGE
        ):  # Under any other name it would be read as a new file, not as a diff or a plan.
            path = path.rename(path.with_suffix(".diff"))
        found = self._reader(kind, token).read(path)
        return (_allowed(each, token) if isinstance(each, Case) else each for each in found)

    def event_case(
        self, body: bytes, profile: str, token: Token, project: str, protected: Sequence[str]
    ) -> Case:
        case = self.profiles[profile].case(body, project=project, protected=protected, agent=token.agent)
        return case if profile in (token.allowed_formats or ()) else _allowed(case, token)

    def _follow_promotions(self, stack: ExitStack, remarks: Remarks) -> None:
        with suppress(ConfigurationError):  # The chore logs it. The service must start, to be rolled back.
            self._take_promotion()
        remarks.notices += self.promoted.notices
        closing = threading.Event()
        stack.callback(chores.start(chores.Chore("judge", self._take_promotion, pause=1), closing).join)
        stack.callback(closing.set)

    def _take_promotion(self) -> None:
        before = self.promoted.parts
        try:
            self.promoted.refresh()
        finally:
            if self.promoted.parts is not before:
                self._readers[Kind.ALERT], self._pipelines[Kind.ALERT] = self.promoted.parts

    def _reader(self, kind: Kind, token: Token) -> CaseReader:
        if token.agent and kind is not Kind.ACTION:
            raise NotAllowedError("this token belongs to an agent, so it may submit only kind=action")
        reader = self._readers[kind]
        if kind is Kind.ALERT and (formats := token.allowed_formats):
            return self._alert_reader(tuple(reader.formats), formats)
        return reader

    def _make_alert_reader(self, known: Sequence[str], formats: Sequence[str]) -> CaseReader:
        """A token narrows the gate's formats, and never adds to them."""
        allowed = [name for name in (*known, UNKNOWN_FORMAT) if name in formats]
        if not allowed:
            raise NotAllowedError(
                "this token has none of the alert formats that this gate allows; "
                "make one with `demur tokens new NAME --format FORMAT`"
            )
        return make_reader(self.settings_by_kind[Kind.ALERT].model_copy(update={"formats": allowed}))


def _allowed(case: Case, token: Token) -> Case:
    """An alert in another format has already been read as wholly untrusted."""
    formats = token.allowed_formats
    if formats and case.kind is not Kind.ALERT and case.format not in formats:
        raise NotAllowedError(f"this token may not submit the format {case.format}; see `demur tokens limit`")
    return case


def _as_agent(body: bytes, agent: str) -> dict[str, Any]:
    call = json_object(body)
    if isinstance(call, DuplicateKeys):
        raise InputError("not a tool call: a key is repeated")
    if call.get("agent") not in (None, "", agent):
        raise NotAllowedError(f"this token speaks only for the agent {agent}")
    return call | {"agent": agent}
