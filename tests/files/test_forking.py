import os
import select
import signal
import subprocess
import sys
import time
from contextlib import closing
from itertools import count, islice

import pytest

from demur.core.errors import DemurError, InputError
from demur.files import forking
from demur.files.forking import in_second_process

pytestmark = pytest.mark.skipif(not forking.can_fork(), reason="needs Linux and two cores")


def numbered():
    return ((os.getpid(), number) for number in count())


def test_items_come_in_order_and_closing_ends_the_process():
    with closing(in_second_process(numbered(), tuple[int, int])) as items:
        processes, numbers = zip(*islice(items, 100), strict=True)
    assert numbers == tuple(range(100))
    with pytest.raises(ProcessLookupError):
        os.kill(processes[0], 0)


def test_without_a_second_process_the_items_are_made_here(monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    assert list(in_second_process(islice(numbered(), 1), tuple[int, int])) == [(os.getpid(), 0)]


@pytest.mark.parametrize(
    ("error", "said"), [(InputError("no such map"), "^no such map$"), (MemoryError(), "^MemoryError$")]
)
def test_a_fault_arrives_after_the_items_before_it(error, said):
    def failing():
        yield 1
        raise error

    items = in_second_process(failing(), int)
    assert next(items) == 1
    with pytest.raises(DemurError, match=said):
        next(items)


def test_a_killed_process_does_not_pass_for_the_end():
    items = in_second_process(numbered(), tuple[int, int])
    os.kill(next(items)[0], signal.SIGKILL)
    with pytest.raises(DemurError, match="the rest was not read"):
        list(items)


def test_it_runs_only_so_far_ahead(tmp_path):
    def large():
        for number in range(100):
            (tmp_path / f"made-{number}").touch()
            yield bytes(1 << 20)

    with closing(in_second_process(large(), bytes)) as items:
        next(items)
        time.sleep(0.2)
        assert len(list(tmp_path.glob("made-*"))) < 15


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_no_orphan_is_left(ending):
    script = """
import signal, time
from demur.files.forking import in_second_process
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
def stuck():
    yield 1
    time.sleep(600)
for item in in_second_process(stuck(), int):
    print(item, flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as first:
        assert first.stdout.readline() == b"1\n"
        first.send_signal(ending)
        # The pipe ends only once both processes have let go of it.
        assert select.select([first.stdout], [], [], 30)[0]
        assert first.stdout.read() == b""
