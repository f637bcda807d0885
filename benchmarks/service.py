"""`demur serve` as a whole process: the rate of inline decisions, and the queue's pages over a long ledger."""

import asyncio
import gzip
import json
import os
import re
import statistics
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2

from benchmarks.harness import HISTORY, STREAM, report
from demur.core.case import Case, Evidence, Origin, Party, Severity
from demur.gate.builder import build
from demur.server.review.service import ReviewService
from demur.server.tokens import Role, Tokens
from demur.settings import load_settings

CONNECTIONS = 32
ROUNDS = 12


@contextmanager
def serving(home, *options):
    command = [sys.executable, "-m", "demur", "serve", "--port", "0", *map(str, options)]
    environment = os.environ | {"DEMUR_HOME": str(home)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server, next(line for line in server.stderr if "listening" in line).split()[-1]
        finally:
            server.terminate()


def inline(home):
    """Every other alert of the stream is posted once, in rounds that alternate with the empty route."""
    token = Tokens(home).create("benchmark")
    head = f"POST /v1/assessments HTTP/1.1\r\nHost: gate\r\nAuthorization: Bearer {token}\r\n".encode()
    with gzip.open(STREAM) as file:
        posts = [b"%bContent-Length: %d\r\n\r\n%b" % (head, len(line), line) for line in file][::2]
    empty, share = b"GET /healthz HTTP/1.1\r\nHost: gate\r\n\r\n", len(posts) // ROUNDS
    history = "--history", HISTORY, "--max-miss", 0.05
    for judge, options, at_most in [
        ("no model of any kind", (), 4),
        ("the precedent judge, cold cache", history, None),
        ("the precedent judge, warm cache", history, 4),
    ]:
        with serving(home, *options) as (server, address):
            port = int(address.rpartition(":")[2])
            spent = [
                [asyncio.run(_load(port, each)) for each in ([empty] * share, posts[at : at + share])]
                for at in range(0, share * ROUNDS, share)
            ]
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())
        for file in home.glob("ledger*"):  # Or the next run's alerts would be answered as repeats.
            file.unlink()
        bare, deciding = map(sum, zip(*spent, strict=True))
        report(f"inline decisions, {judge}", share * ROUNDS / deciding, "requests/s")
        report("  time for each", deciding / bare, "x empty route", at_most)
        report("  peak memory", int(peak[1]) / 1024, "MB", 1000)


async def _load(port, requests):
    """Seconds to answer them all. The client is bare, so that it is not what limits the empty route."""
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


def queue(home, sizes=(1_000, 1_000_000)):
    """With no judge every case is held. A tenth of them are one incident, and the other incidents have nine."""
    token, made = Tokens(home).create("benchmark", Role.REVIEW), 0
    for size in sizes:
        report(
            f"following up to {size:,} held alerts", 1e6 * _hold(home, made, size) / (size - made), "µs each"
        )
        made = size
        with (
            serving(home) as (_, address),
            httpx2.Client(base_url=address, trust_env=False, timeout=60) as browser,
        ):
            form = dict(
                re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', browser.get("/review/sign-in").text)
            )
            browser.post("/review/sign-in", data=form | {"token": token}, headers={"Origin": address})
            largest = re.search(r'data-row href="([^"?]+)', browser.get("/review/?sort=largest").text)[1]
            pages = {
                "the queue page": "/review/",
                "one host's alerts": "/review/?host=HOST-42",
                "a search for part of a name": "/review/?q=st-42",
                "a search that finds everything": "/review/?q=host",
                "the largest incident": largest,
            }
            for name, path in pages.items():
                times = [browser.get(path).raise_for_status().elapsed.total_seconds() for _ in range(5)]
                report(f"  {name}", statistics.median(times) * 1000, "ms", 1000)


def _hold(home, start, stop):
    """Returns the processor time that the queue took to follow them."""
    pipeline, seconds = build(load_settings(home=home)), 0
    review_service = ReviewService(pipeline.ledger, home, audit_rate=0)
    with closing(pipeline):
        for first in range(start, stop, 1000):
            pipeline.assess([_case(number) for number in range(first, first + 1000)])
            started = time.process_time()
            while review_service.follow():
                pass
            seconds += time.process_time() - started
    return seconds


def _case(number):
    is_scan = number % 10 == 0
    host = "scanned-host" if is_scan else f"host-{number // 10}"
    return Case(
        id=str(number),
        format="demur",
        rule=str(number // 10 % (5 if is_scan else 200)),
        severity=Severity(number // 10 % 6),
        targets=(Party((host,), Origin.SYSTEM),),
        evidence=(
            Evidence("host", host, Origin.SYSTEM),
            Evidence("log", f"Failed password for user{number}"),
        ),
    )
