"""The `demur` command.

Modules here import the gate inside their commands, so `--help` stays quick. `core.errors` and `cli.output`
are loaded for every command anyway.
"""

import gc
import os
import sys

_HOOKS = [["hook", client] for client in ("claude-code", "codex", "gemini", "cursor")]


def main() -> None:
    # The matrices here are small: more threads would spend CPU and save no time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A batch holds far more than the default of 700 objects, and hardly any of them form cycles.
    gc.set_threshold(100_000)
    if _is_hook_call(sys.argv[1:]):
        # It runs before every tool call, and typer alone takes longer to import than it may take in all.
        from demur.integrations.hooks import hook

        sys.exit(hook.run(sys.argv[2], sys.argv[3:]))
    from demur.cli.app import run

    run()


def _is_hook_call(arguments: list[str]) -> bool:
    command, rest = arguments[:2], arguments[2:]
    is_subcommand = bool(rest) and (rest[0] in ("-h", "--help") or not rest[0].startswith("-"))
    return command in _HOOKS and not is_subcommand
