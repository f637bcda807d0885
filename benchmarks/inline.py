"""Inline decisions by `demur serve`, beside an empty route of the same process."""

import asyncio
import json
import os
import re
import sys
import time
from pathlib import Path

from benchmarks.harness import report
from benchmarks.routine_quality import BENIGN, FIRST_TWO_DAYS, labelled, stream
from benchmarks.service import serving
from demur.server.report import follower as counters
from demur.server.review import follower as queue
from demur.server.tokens import Tokens
from demur.store.ledger import Ledger

CONNECTIONS = 32
ROUNDS = 3
EMPTY = b"GET /healthz HTTP/1.1\r\nHost: gate\r\n\r\n"


def inline(home):
    """The routine judge is fitted on the benign alerts of two days, and each later alert is posted once."""
    alerts, history = list(stream()), home / "history.jsonl"
    with history.open("w", encoding="utf-8") as file:
        for alert in labelled(alerts[:FIRST_TWO_DAYS], BENIGN):
            file.write(f'{{"label": "{BENIGN}", "record": {alert.record}}}\n')
    compare(home, history, [alert.record.encode() for alert in alerts[FIRST_TWO_DAYS:]])


def compare(home, history, records):
    token = Tokens(home).create("benchmark")
    head = f"POST /v1/assessments HTTP/1.1\r\nHost: gate\r\nAuthorization: Bearer {token}\r\n".encode()
    posts = [b"%bContent-Length: %d\r\n\r\n%b" % (head, len(record), record) for record in records]
    share, empty, deciding = len(posts) // ROUNDS, [], []
    with serving(home, "--history", history) as (server, address), Ledger(home) as ledger:
        port = int(address.rpartition(":")[2])
        _round(server, port, ledger, [EMPTY])  # The server finishes starting.
        for at in range(0, share * ROUNDS, share):
            empty.append(_round(server, port, ledger, [EMPTY] * share))
            deciding.append(_round(server, port, ledger, posts[at : at + share]))
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())
    (bare, bare_cpu), (seconds, cpu) = (map(sum, zip(*each, strict=True)) for each in (empty, deciding))
    report("an empty route", share * ROUNDS / bare, "requests/s")
    report("inline decisions, with the routine judge", share * ROUNDS / seconds, "requests/s")
    report("  time for each", seconds / bare, "x empty route", 3)
    report("  processor, with all that the queue and the report do", cpu / bare_cpu, "x empty route")
    report("  peak memory", int(peak[1]) / 1024, "MB", 1000)


def _round(server, port, ledger, requests):
    """Seconds to answer, and the server's processor time until it is idle, so that no round slows the next."""
    before = _processor_time(server)
    seconds = asyncio.run(_load(port, requests))
    while _is_behind(ledger):
        time.sleep(0.05)
    return seconds, _processor_time(server) - before


def _is_behind(ledger):
    with ledger.reading() as connection:
        return queue.lag(connection) or counters.lag(connection)


def _processor_time(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


async def _load(port, requests):
    """The client is bare, so that it is not what limits the empty route."""
    remaining = iter(requests)

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in remaining:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            if not head.startswith(b"HTTP/1.1 200"):
                sys.exit(json.loads(body)["error"])
        writer.close()

    started = time.perf_counter()
    await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))
    return time.perf_counter() - started
