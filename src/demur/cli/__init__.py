"""The `demur` command. Modules here import the gate inside their commands, so `--help` stays quick."""


def main() -> None:
    from demur.cli.app import run

    run()
