"""`demur serve` as a whole process, and a reviewer's browser to time its pages with."""

import os
import re
import statistics
import subprocess
import sys
from contextlib import contextmanager

import httpx2

from benchmarks.harness import report
from demur.server.tokens import Role, Tokens


@contextmanager
def serving(home, *options):
    command = [sys.executable, "-m", "demur", "serve", "--port", "0", *map(str, options)]
    environment = os.environ | {"DEMUR_HOME": str(home)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server, next(line for line in server.stderr if "listening" in line).split()[-1]
        finally:
            server.terminate()


@contextmanager
def signed_in(home, address):
    token = Tokens(home).create("benchmark", Role.REVIEW)
    with httpx2.Client(base_url=address, trust_env=False, timeout=60) as browser:
        hidden = re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', browser.get("/review/sign-in").text)
        browser.post("/review/sign-in", data=dict(hidden) | {"token": token}, headers={"Origin": address})
        yield browser


def time_page(browser, name, path):
    times = [browser.get(path).raise_for_status().elapsed.total_seconds() for _ in range(5)]
    report(f"{name}, median of 5", statistics.median(times) * 1000, "ms", 1000)
