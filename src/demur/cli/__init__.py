"""The `demur` command. Modules here import the gate inside their commands, so `--help` stays quick."""

import os


def main() -> None:
    # The matrices here are small: more threads would spend CPU and save no time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from demur.cli.app import run

    run()
