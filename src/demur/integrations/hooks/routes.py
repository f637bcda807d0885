"""Who decides: the server if one is named, else the background process, else this one."""

import json
import os

from demur.core.errors import ConfigurationError
from demur.integrations.hooks import background
from demur.integrations.hooks.adapters.base import Json
from demur.integrations.hooks.client import Address, post
from demur.integrations.hooks.options import Options


def decide(calls: list[Json], project: str, protected: list[str], options: Options) -> list[Json]:
    """An assessment for each PreToolUse event."""
    if options.server:
        address = Address(options.server)
        query = [("profile", "claude-code"), ("project", project), *(("protect", path) for path in protected)]
        token = _token(address, options)
        return [post(address, token, query, encoded(call)) for call in calls]
    if not options.in_process and (answers := background.ask(calls, project, protected, options)):
        return answers

    from demur.integrations.hooks.profile import decide_here

    return [
        decide_here(encoded(call), project, protected, options.config, options.home).to_dict()
        for call in calls
    ]


def encoded(call: Json) -> bytes:
    """No larger than it came. A lone surrogate becomes the JSON escape for itself."""
    return json.dumps(call, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def _token(address: Address, options: Options) -> str:
    path = options.token_file
    if path is None and (token := os.environ.get("DEMUR_TOKEN")):
        return token.strip()
    if path is None and not address.is_loopback:
        raise ConfigurationError("a gate on another machine needs --token-file or DEMUR_TOKEN")
    if path is None:
        from demur.files.home import FIRST_TOKEN, open_home

        path = str(open_home(options.home) / FIRST_TOKEN)
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read(4096).strip()
    except OSError as error:
        raise ConfigurationError(f"cannot read the token in {path}: {error.strerror}") from error
