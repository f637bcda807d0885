"""The service's background work. Each task keeps its state in the database, so stopping loses nothing."""

import logging
import threading
from collections.abc import Callable
from typing import NamedTuple

from demur.server.errors import safe_message

_log = logging.getLogger("demur")


class BackgroundTask(NamedTuple):
    name: str
    step: Callable[[], bool | None]
    """Does a bounded piece of work, and returns True if more is ready."""
    pause: float


def start(task: BackgroundTask, stopping: threading.Event) -> threading.Thread:
    thread = threading.Thread(target=_repeat, args=(task, stopping), name=f"demur-{task.name}", daemon=True)
    thread.start()
    return thread


def _repeat(task: BackgroundTask, stopping: threading.Event) -> None:
    trouble = ""
    while not stopping.is_set():
        more, before = None, trouble
        try:
            more, trouble = task.step(), ""
        except Exception as error:
            trouble = safe_message(error)
        if trouble != before:
            _log.warning("%s: %s", task.name, f"{trouble}; will keep trying" if trouble else "working again")
        if not more:
            stopping.wait(task.pause)
