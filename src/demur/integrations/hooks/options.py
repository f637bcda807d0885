"""The hook's command line, and the variables that stand in for it."""

import os

from demur.core.errors import ConfigurationError

DEADLINE_SECONDS = 15

_SWITCHES = ("--observe", "--in-process")
_VALUED = ("--server", "--token-file", "--home", "--config", "--timeout")


class Options:
    def __init__(self, arguments: list[str]) -> None:
        given = _values([each for each in arguments if each not in _SWITCHES])
        self.observe = "--observe" in arguments
        self.in_process = "--in-process" in arguments
        self.server = given.get("--server") or os.environ.get("DEMUR_SERVER")
        self.token_file = given.get("--token-file")
        self.home = given.get("--home") or os.environ.get("DEMUR_HOME") or None
        self.config = given.get("--config")
        self.deadline = _seconds(given["--timeout"]) if "--timeout" in given else DEADLINE_SECONDS


def _values(arguments: list[str]) -> dict[str, str]:
    values = {}
    words = iter(arguments)
    for word in words:
        name, joined, value = word.partition("=")
        if name not in _VALUED:
            raise ConfigurationError(f"there is no option {word if name in _SWITCHES else name}")
        values[name] = value if joined else next(words, "")
        if not values[name]:
            raise ConfigurationError(f"{name} needs a value")
    return values


def _seconds(text: str) -> float:
    try:
        if 0 < (seconds := float(text)) <= 600:
            return seconds
    except ValueError:
        pass
    raise ConfigurationError("--timeout takes up to 600 seconds")
