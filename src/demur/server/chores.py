"""The service's background work. Each chore keeps its state in the database, so stopping loses nothing."""

import logging
import threading
from collections.abc import Callable
from typing import NamedTuple

from demur.server.errors import safe_message

_log = logging.getLogger("demur")


class Chore(NamedTuple):
    name: str
    step: Callable[[], bool | None]
    """Does a bounded piece of work, and returns True if more is ready."""
    pause: float


def start(chore: Chore, stopping: threading.Event) -> threading.Thread:
    thread = threading.Thread(target=_repeat, args=(chore, stopping), name=f"demur-{chore.name}", daemon=True)
    thread.start()
    return thread


def _repeat(chore: Chore, stopping: threading.Event) -> None:
    trouble = ""
    while not stopping.is_set():
        more, before = None, trouble
        try:
            more, trouble = chore.step(), ""
        except Exception as error:
            trouble = safe_message(error)
        if trouble != before:
            _log.warning("%s: %s", chore.name, f"{trouble}; will keep trying" if trouble else "working again")
        if not more:
            stopping.wait(chore.pause)
