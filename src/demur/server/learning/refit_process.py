"""Refits in a process of their own, since a fit in a thread would slow every request."""

import multiprocessing
import os
import threading
from contextlib import suppress
from multiprocessing.process import BaseProcess

from demur.core.errors import LedgerError
from demur.files.home import open_home
from demur.server.learning import judge_store
from demur.settings import Settings
from demur.store.ledger import Ledger


class Refits:
    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger, self._settings = ledger, settings
        self._latest: tuple[BaseProcess, threading.Thread] | None = None

    def start(self, by: str) -> int:
        """The candidate's number. The database allows one refit at a time, among all machines."""
        with self._ledger.transaction() as transaction:
            number = judge_store.claim(transaction.connection, by)
        process = multiprocessing.get_context("spawn").Process(
            target=_work, args=(self._settings, number), daemon=True
        )
        process.start()
        watcher = threading.Thread(target=self._watch, args=(process, number), daemon=True)
        watcher.start()
        self._latest = process, watcher
        return number

    def close(self) -> None:
        if self._latest:
            process, watcher = self._latest
            process.terminate()
            watcher.join()

    def _watch(self, process: BaseProcess, number: int) -> None:
        """A process that was killed cannot say so itself."""
        process.join()
        problem = f"the refit ended with exit code {process.exitcode}"
        with suppress(LedgerError), self._ledger.transaction() as transaction:
            judge_store.fail(transaction.connection, number, problem)


def _work(settings: Settings, number: int) -> None:
    from demur.server.learning.refit import refit

    if hasattr(os, "nice"):
        os.nice(5)
    # The cause is in the judge's row. A traceback could put evidence in the log.
    with (
        suppress(Exception, KeyboardInterrupt),
        Ledger(open_home(settings.home), settings.database) as ledger,
    ):
        refit(ledger, settings, number)
