"""The service's background work. Each task keeps its state in the database, so stopping loses nothing."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from demur.core.errors import safe_message

_log = logging.getLogger("demur")


class BackgroundTask(NamedTuple):
    name: str
    step: Callable[[], bool | None]
    """Does a bounded piece of work, and returns True if more is ready."""
    pause: float


@contextmanager
def running(tasks: Sequence[BackgroundTask], stopping: threading.Event | None = None) -> Iterator[None]:
    """Repeats each task in a thread of its own. On leaving, waits for the steps that are under way."""
    stopping = stopping or threading.Event()
    threads = [
        threading.Thread(target=_repeat, args=(task, stopping), name=f"demur-{task.name}", daemon=True)
        for task in tasks
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        for thread in threads:
            thread.join()


def _repeat(task: BackgroundTask, stopping: threading.Event) -> None:
    trouble = ""
    while not stopping.is_set():
        more, before = None, trouble
        try:
            more, trouble = task.step(), ""
        except Exception as error:
            trouble = safe_message(error)
        if trouble != before and not stopping.is_set():
            _log.warning("%s: %s", task.name, f"{trouble}; will keep trying" if trouble else "working again")
        if not more:
            stopping.wait(task.pause)
