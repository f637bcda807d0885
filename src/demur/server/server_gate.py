"""Reads what token holders submit, and keeps a pipeline for each kind of case, all on one ledger."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from demur import kinds
from demur.core.case import UNKNOWN_FORMAT, Case
from demur.core.errors import ConfigurationError, InputError, NotAllowedError
from demur.core.kind import Kind
from demur.files.home import open_home
from demur.files.reading.documents import Notice, Skipped, Unreadable, Warnings
from demur.files.reading.fields import DuplicateKeys
from demur.files.reading.json_stream import json_object
from demur.gate.builder import build
from demur.gate.pipeline import Pipeline
from demur.gate.promoted import Promoted
from demur.kinds.interface import CaseReader
from demur.server.background_tasks import BackgroundTask, running
from demur.server.tokens import Token
from demur.settings import CONFIG_NAME, Settings, load_settings


class Profile(Protocol):
    """Reads one host's own description of a tool call, and brings the policy that judges it."""

    pipeline: Pipeline

    def case(self, event: bytes, *, project: str, protected: Sequence[str], agent: str) -> Case: ...


class ServerGate:
    def __init__(
        self,
        given: Mapping[str, Any],
        profiles: Mapping[str, Callable[[Settings], Profile]],
        warnings: Warnings,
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
        self.gates_by_kind: dict[Kind, Promoted] = {}
        self.profiles: dict[str, Profile] = {}
        self._narrowed_reader = cache(self._make_narrowed_reader)
        with ExitStack() as stack:
            for kind, settings in self.settings_by_kind.items():
                judged = settings if kind is self.kind else settings.without_judges()
                self.gates_by_kind[kind] = Promoted(build(judged, warnings))
                stack.callback(self.pipeline(kind).close)
                if warnings.unreadable:
                    raise InputError(str(warnings.unreadable[0]))
            for name, make in profiles.items():
                self.profiles[name] = make(self.settings_by_kind[Kind.ACTION])
                stack.callback(self.profiles[name].pipeline.close)
            self.promoted = self.gates_by_kind[self.kind]
            self.ledger = self.promoted.configured.ledger
            if self.promoted.configured.kind.learns_from_verdicts:
                self.promoted.current()  # The task logs a failure. The service must start, to be rolled back.
                warnings.notices += self.promoted.notices
                stack.enter_context(running([BackgroundTask("judge", self.promoted.refresh, pause=1)]))
            self.close = stack.pop_all().close

    def pipeline(self, kind: Kind) -> Pipeline:
        return self.gates_by_kind[kind].pipeline

    def case(self, body: bytes, kind: Kind, token: Token) -> Case:
        reader = self._reader(kind, token)
        return _allowed(reader.case(_as_agent(body, token.agent) if token.agent else body), token)

    def read(self, path: Path, kind: Kind, token: Token) -> Iterator[Case | Skipped | Unreadable | Notice]:
        if token.agent:
            raise NotAllowedError("this token belongs to an agent, so it may submit only one call at a time")
        if suffix := kinds.of(kind).upload_suffix:
            path = path.rename(path.with_suffix(suffix))
        found = self._reader(kind, token).read(path)
        return (_allowed(each, token) if isinstance(each, Case) else each for each in found)

    def event_case(
        self, body: bytes, profile: str, token: Token, project: str, protected: Sequence[str]
    ) -> Case:
        case = self.profiles[profile].case(body, project=project, protected=protected, agent=token.agent)
        return case if profile in (token.allowed_formats or ()) else _allowed(case, token)

    def _reader(self, kind: Kind, token: Token) -> CaseReader:
        if token.agent and not kind.is_call:
            raise NotAllowedError("this token belongs to an agent, so it may submit only kind=action")
        reader = self.pipeline(kind).reader
        if kind.is_event and (formats := token.allowed_formats):
            return self._narrowed_reader(kind, tuple(reader.formats), formats)
        return reader

    def _make_narrowed_reader(self, kind: Kind, known: Sequence[str], formats: Sequence[str]) -> CaseReader:
        """A token narrows the gate's formats, and never adds to them."""
        allowed = [name for name in (*known, UNKNOWN_FORMAT) if name in formats]
        if not allowed:
            raise NotAllowedError(
                "this token has none of the alert formats that this gate allows; "
                "make one with `demur tokens new NAME --format FORMAT`"
            )
        return kinds.of(kind).reader(self.settings_by_kind[kind].model_copy(update={"formats": allowed}))


def _allowed(case: Case, token: Token) -> Case:
    """An alert in another format has already been read as wholly untrusted."""
    formats = token.allowed_formats
    if formats and not case.kind.is_event and case.format not in formats:
        raise NotAllowedError(f"this token may not submit the format {case.format}; see `demur tokens limit`")
    return case


def _as_agent(body: bytes, agent: str) -> dict[str, Any]:
    call = json_object(body)
    if isinstance(call, DuplicateKeys):
        raise InputError("not a tool call: a key is repeated")
    if call.get("agent") not in (None, "", agent):
        raise NotAllowedError(f"this token speaks only for the agent {agent}")
    return call | {"agent": agent}
