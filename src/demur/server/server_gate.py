"""Reads what token holders submit, and keeps a pipeline for each kind of case, all on one ledger."""

import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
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
from demur.files.watching import StaleFile, Watcher
from demur.gate.builder import build
from demur.gate.parts import edited_policy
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


class _LiveProfile:
    """A profile adds the operator's policy and manifest to its own, so it is made anew when they change."""

    def __init__(self, make: Callable[[Settings], Profile], settings: Settings, watcher: Watcher) -> None:
        self._make, self._settings, self._profile = make, settings, make(settings)
        paths = filter(None, [settings.policy, settings.manifest])
        self._watch = watcher.watch({path: self.pipeline.versions[path] for path in paths})

    @property
    def pipeline(self) -> Pipeline:
        return self._profile.pipeline

    def case(self, event: bytes, *, project: str, protected: Sequence[str], agent: str) -> Case:
        return self._profile.case(event, project=project, protected=protected, agent=agent)

    def follow_files(self) -> None:
        self._profile = self._watch.reread(self._read) or self._profile

    def _read(self, changed: list[Path]) -> Profile:
        if self._settings.policy in changed:
            edited_policy(self._settings.policy)
        profile = self._make(self._settings)
        profile.pipeline.close()  # Calls that are being decided still use the first one's ledger.
        profile.pipeline = profile.pipeline.with_parts(ledger=self.pipeline.ledger)
        return profile


def ignore_hangups() -> None:
    """For a command that is starting, and so about to read its files anyway."""
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: None)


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
        self.profiles: dict[str, _LiveProfile] = {}
        self.watcher, self._reading = Watcher(), threading.Lock()
        with ExitStack() as stack:
            for kind, settings in self.settings_by_kind.items():
                judged = settings if kind is self.kind else settings.without_judges()
                self.gates_by_kind[kind] = Promoted(build(judged, warnings), self.watcher)
                stack.callback(self._close, kind)
                if warnings.unreadable:
                    raise InputError(str(warnings.unreadable[0]))
            for name, make in profiles.items():
                self.profiles[name] = _LiveProfile(make, self.settings_by_kind[Kind.ACTION], self.watcher)
                stack.callback(self.profiles[name].pipeline.close)
            self.promoted = self.gates_by_kind[self.kind]
            self.ledger = self.promoted.configured.ledger
            tasks = [BackgroundTask("reload", self.follow_files, pause=0.5)]
            if self.promoted.configured.kind.learns_from_verdicts:
                self.promoted.current()  # The task logs a failure. The service must start, to be rolled back.
                warnings.notices += self.promoted.notices
                # Apart from the files, so that a rollback never waits for a history to be fitted.
                tasks.append(BackgroundTask("judge", self.promoted.follow_promotions, pause=1))
            stack.enter_context(running(tasks))
            self.close = stack.pop_all().close

    def pipeline(self, kind: Kind) -> Pipeline:
        return self.gates_by_kind[kind].pipeline

    def reload(self) -> None:
        """Ask for the files to be read now, without the usual wait. A signal handler may call this."""
        self.watcher.ask()

    def reload_on_hangup(self) -> None:
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, lambda *_: self.reload())

    def follow_files(self) -> None:
        """The kind that has judges comes last, since a fit can take long."""
        with self._reading:
            for profile in self.profiles.values():
                profile.follow_files()
            for gate in sorted(self.gates_by_kind.values(), key=lambda each: each is self.promoted):
                gate.follow_files()

    @property
    def stale_files(self) -> list[StaleFile]:
        return self.watcher.stale_files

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

    def _close(self, kind: Kind) -> None:
        """The latest pipeline, so that the first one's lists need not be kept for this."""
        self.pipeline(kind).close()

    def _reader(self, kind: Kind, token: Token) -> CaseReader:
        if token.agent and not kind.is_call:
            raise NotAllowedError("this token belongs to an agent, so it may submit only kind=action")
        reader = self.pipeline(kind).reader
        if kind.is_event and (formats := token.allowed_formats):
            return _narrowed(kind, reader, formats)
        return reader


def _narrowed(kind: Kind, reader: CaseReader, formats: Sequence[str]) -> CaseReader:
    """A token narrows the gate's formats, and never adds to them."""
    allowed = [name for name in (*reader.formats, UNKNOWN_FORMAT) if name in formats]
    if not allowed:
        raise NotAllowedError(
            "this token has none of the alert formats that this gate allows; "
            "make one with `demur tokens new NAME --format FORMAT`"
        )
    return kinds.of(kind).with_formats(reader, allowed)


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
