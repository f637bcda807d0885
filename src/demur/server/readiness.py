"""Whether the gate could decide a case now, found by trying what a decision needs."""

import logging
import secrets
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from demur.core.errors import ConfigurationError, safe_message
from demur.core.kind import Kind
from demur.server import batches
from demur.server.review import follower
from demur.server.server_gate import ServerGate
from demur.server.tokens import Tokens

PARTS = ("ledger", "approvals", "judge", "tokens")
PATIENCE_SECONDS = 5.0

_WRITE_EVERY_SECONDS = 5.0
_ROOM_FOR_A_DECISION = 512 << 10

_log = logging.getLogger("demur")


class Health(NamedTuple):
    unusable: tuple[str, ...]
    """Those of `PARTS` that failed."""
    queue_lag: int = 0


class Readiness:
    """Anyone may ask, so callers share one trial, and a good write is not repeated for a while."""

    def __init__(self, gate: ServerGate, tokens: Tokens) -> None:
        self._gate, self._tokens = gate, tokens
        self._pool, self._lock = ThreadPoolExecutor(1, "demur-readiness"), threading.Lock()
        self._trial: Future[Health] | None = None
        self._trying, self._troubles = PARTS[0], dict[str, str]()
        self._lag, self._next_write, self._in_doubt = 0, 0.0, True

    def check(self) -> Health:
        with self._lock:
            if self._trial is None or self._trial.done():
                self._trial = self._pool.submit(self._try_all)
            trial = self._trial
        try:
            return trial.result(PATIENCE_SECONDS)
        except TimeoutError:
            return Health((self._trying,))

    def doubt(self) -> None:
        """A request has failed. A full disk may still take a few bytes, so the next trial writes more."""
        self._in_doubt = True

    def close(self) -> None:
        self._pool.shutdown()

    def _try_all(self) -> Health:
        trials = self._try_ledger, self._try_approvals, self._try_judge, self._try_tokens
        troubles = {}
        for part, trial in zip(PARTS, trials, strict=True):
            self._trying = part
            try:
                trial()
            except Exception as error:
                troubles[part] = safe_message(error)
        if troubles != self._troubles:
            _log.warning("%s", f"not ready: {'; '.join(troubles.values())}" if troubles else "ready again")
        self._troubles = troubles
        return Health(tuple(troubles), self._lag)

    def _try_ledger(self) -> None:
        in_doubt, self._in_doubt = self._in_doubt, False
        try:
            with self._gate.ledger.reading() as connection:
                self._lag = follower.lag(connection)
            if in_doubt or time.monotonic() >= self._next_write:
                self._write(_ROOM_FOR_A_DECISION if in_doubt else 1)
                self._next_write = time.monotonic() + _WRITE_EVERY_SECONDS
        except Exception:
            self.doubt()
            raise

    def _write(self, size: int) -> None:
        """Only a commit reaches the disk. This one leaves nothing behind, and adds nothing to the chain."""
        with self._gate.ledger.transaction() as transaction:
            name = batches.begin(transaction.connection, "", "", notices=secrets.token_bytes(size))
            batches.delete(transaction.connection, name)

    def _try_approvals(self) -> None:
        for kind in Kind:
            self._gate.pipeline(kind).approvals.refresh()

    def _try_judge(self) -> None:
        if self._gate.promoted.number is None:
            raise ConfigurationError("the judge in force cannot be used")

    def _try_tokens(self) -> None:
        """Looking for one that does not exist fails only if none can be read."""
        self._tokens.authenticate("")
