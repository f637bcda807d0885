"""Where a gate's approvals come from."""

from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from threading import Lock
from typing import Protocol

import msgspec

from demur.core.approval import Approval
from demur.core.case import Case
from demur.core.errors import ConfigurationError, DemurError, InputError
from demur.core.findings import Code, Finding
from demur.files import ledger_mark
from demur.files.records import files_in
from demur.store.approvals.index import ApprovalIndex
from demur.store.approvals.keys import Keyring
from demur.store.approvals.register import read_register
from demur.store.approvals.signed import ApprovalStore, Verifier

MAX_FILE_BYTES = 100_000_000
_TOKEN_SUFFIXES = frozenset({".jws", ".jwt", ".token"})
_SUFFIXES = _TOKEN_SUFFIXES | {".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".txt"}
_Stamp = tuple[int, ...]
_Reading = tuple[list[Approval], list[str]]


class Approvals:
    """The signed approvals under demur's home, with any registers and token files."""

    def __init__(self, paths: Sequence[Path], home: Path) -> None:
        self.notices: list[str] = []
        self._paths, self._home = tuple(paths), home
        self._mark = home / ledger_mark.NAME
        self._keyring, self._store = Keyring(home), ApprovalStore(home)
        self.index = ApprovalIndex(())
        self._revoked: Container[str] = ()
        self._lock = Lock()
        self._loaded: object = None
        self._key_stamps: dict[Path, _Stamp] = {}
        self._readings: dict[tuple[Path, _Stamp], _Reading] = {}

    def approvals_for(self, case: Case) -> list[Approval]:
        """Those that cover the case, are quoted in its evidence, or are bound to its digest."""
        return self.index.bearing_on(case)

    def is_revoked(self, approval: Approval) -> bool:
        return approval.id.casefold() in self._revoked

    def refresh(self) -> None:
        """Read what has changed. After an error nothing is approved until a refresh succeeds."""
        with self._lock:
            try:
                self._refresh()
            except BaseException:
                self.index, self._loaded = ApprovalIndex(()), None
                raise

    def _refresh(self) -> None:
        files, passed_over = self._list_files()
        marks = [self._mark] if self._mark.exists() else []
        stamps, key_stamps = _stamps(files), _stamps(self._keyring.files() + marks)
        state = (stamps, key_stamps, passed_over, self._store.revocation_files())
        if state == self._loaded:
            return
        verifier = Verifier(self._keyring.keys(), ledger_mark.last_restore(self._home))
        self._revoked = self._store.revoked_ids()
        known = self._readings if key_stamps == self._key_stamps else {}
        self._readings = {file: known.get(file) or _read(file[0], verifier) for file in stamps.items()}
        self._key_stamps = key_stamps

        notices = [f"{path}: passed over, since it is not a register or token file" for path in passed_over]
        standing = []
        for approvals, remarks in self._readings.values():
            notices += remarks
            standing += [each for each in approvals if not self.is_revoked(each)]
        self.index, self.notices, self._loaded = ApprovalIndex(standing), notices, state

    def _list_files(self) -> tuple[list[Path], list[Path]]:
        files, passed_over = self._store.token_files(), list[Path]()
        for path in self._paths:
            if not path.is_dir():
                files.append(path)
                continue
            for entry in files_in(path):
                (files if entry.suffix.lower() in _SUFFIXES else passed_over).append(entry)
        return files, passed_over


def load_approvals(paths: Sequence[Path], home: Path) -> Approvals:
    """Each path is a register, a file of signed tokens, or a folder of either."""
    approvals = Approvals(paths, home)
    approvals.refresh()
    return approvals


def _stamps(paths: Iterable[Path]) -> dict[Path, _Stamp]:
    try:
        stats = {path: path.stat() for path in paths}
    except OSError as error:
        raise ConfigurationError(f"{error.filename}: {error.strerror}") from error
    return {path: (s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in stats.items()}


def _read(path: Path, verifier: Verifier) -> _Reading:
    is_tokens = path.suffix.lower() in _TOKEN_SUFFIXES
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ConfigurationError(f"{path}: larger than {MAX_FILE_BYTES:,} bytes; split it")
        text = content.decode("utf-8-sig", "replace" if is_tokens else "strict")
    except OSError as error:
        raise ConfigurationError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ConfigurationError(f"{path}: not UTF-8 text; save it as CSV UTF-8") from error
    if not text.strip():
        return [], [f"{path}: the file is empty"]
    # Every compact JWS starts with `{"` in base64.
    if not is_tokens and not text.lstrip().startswith("eyJ"):
        return read_register(text, str(path))
    approvals, notices = [], []
    for number, token in enumerate(text.splitlines(), start=1):
        try:
            if token.strip():
                approvals.append(verifier.verify(token))
        except InputError as error:
            notices.append(f"{path}, line {number}: this token approves nothing: {error}")
    return approvals, notices


class ApprovalSource(Protocol):
    """A look-up that an outsider cannot write to, such as a ticket system."""

    def approvals_for(self, case: Case) -> Iterable[Approval]:
        """Authentic approvals that may bear on the case. The gate matches their scope and time."""
        ...


class ShortfallError(Exception):
    """The source answered, and what it holds is not quite an approval. Unlike a failure, this blocks nothing."""


def ask(lookup: ApprovalSource, case: Case) -> list[Approval] | Finding:
    """Its approvals, or why it gave none. No failure of the look-up ends the run."""
    try:
        return _checked(lookup.approvals_for(case))
    except ShortfallError as error:
        return Finding(Code.APPROVAL_INCOMPLETE, str(error)[:1000])
    except DemurError as error:
        return Finding(Code.APPROVAL_LOOKUP_FAILED, str(error)[:1000])
    except Exception as error:  # The user's code. Its message may hold a credential, so is left out.
        return Finding(Code.APPROVAL_LOOKUP_FAILED, f"{type(lookup).__name__} raised {type(error).__name__}")


def _checked(given: Iterable[Approval]) -> list[Approval]:
    # A round trip through the stored form catches mistakes such as a string where a tuple belongs.
    approvals = msgspec.json.decode(msgspec.json.encode(list(given)), type=list[Approval])
    for approval in approvals:
        if any(time and time.tzinfo is None for time in (approval.not_before, approval.not_after)):
            raise ValueError("an approval's times need a zone")
    return approvals
