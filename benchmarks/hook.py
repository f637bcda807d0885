"""The Claude Code hook as a whole process, run as installed, against a bare start of Python."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time

from benchmarks.harness import report

ROUNDS = 60


def hook(home):
    project = home / "project"
    project.mkdir()
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("DEMUR_", "CLAUDE"))
    }
    environment |= {"HOME": str(home), "DEMUR_HOME": str(home / "state"), "CLAUDE_PROJECT_DIR": str(project)}
    demur = [sys.executable, "-m", "demur"]

    def installed(*options):
        install = [*demur, "hook", "claude-code", "install", *options]
        subprocess.run(install, env=environment | {"PATH": ""}, check=True, stderr=subprocess.DEVNULL)
        settings = json.loads((home / ".claude/settings.json").read_text())
        return settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]

    def seconds(command):
        call = {"command": "git status && python -m pytest -q tests | tail -20"}
        event = json.dumps({"tool_name": "Bash", "tool_input": call, "cwd": str(project)}).encode()
        started = time.perf_counter()
        # Claude Code starts the hook through a shell, which is counted against it.
        printed = subprocess.check_output(
            command, input=event, env=environment, shell=isinstance(command, str)
        )
        elapsed = time.perf_counter() - started
        if printed:
            sys.exit(f"the call was not permitted: {printed}")
        return elapsed

    def compare(what, command):
        pairs = [(seconds([sys.executable, "-c", "pass"]), seconds(command)) for _ in range(ROUNDS)]
        bare, hooked = map(statistics.median, zip(*pairs, strict=True))
        report("python -c pass, median", bare * 1000, "ms")
        report(f"{what}, median", hooked * 1000, "ms")
        report("  as a ratio", hooked / bare, "x python", 5)

    default = installed()
    try:
        report("hook as installed by default, first call", seconds(default) * 1000, "ms")
        compare("hook as installed by default, later calls", default)
    finally:
        shutil.rmtree(home / "state/hook")  # The background process leaves with its socket.

    serve = [*demur, "serve", "--port", "0"]
    with subprocess.Popen(serve, env=environment, cwd=project, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if "listening" in line).split()[-1]
            compare("hook against a server", installed("--server", address))
        finally:
            server.terminate()
    alone = installed("--in-process")
    report(
        "hook deciding in process, median", statistics.median(seconds(alone) for _ in range(5)) * 1000, "ms"
    )
