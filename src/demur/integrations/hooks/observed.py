"""The log of what an observing hook would have stopped, in any client."""

import json
import os
import time

from demur.integrations.hooks.adapters.base import Json

NAME = "claude-code-observed.jsonl"


def note(stopped: list[Json], client: str, project: str, home: str | None) -> None:
    if home is None or not os.path.isdir(home):
        from demur.files.home import open_home

        home = str(open_home(home))
    lines = "".join(json.dumps(_entry(answer, client, project)) + "\n" for answer in stopped)
    path = os.path.join(home, NAME)
    # Unbuffered, so that the lines of two hooks cannot interleave.
    with open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as log:
        os.chmod(path, 0o600)  # Reasons quote commands, and an earlier release left this file readable.
        log.write(lines.encode())


def _entry(answer: Json, client: str, project: str) -> Json:
    return {
        "format": 1,
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "client": client,
        "project": os.path.abspath(project),
        "would": "ask" if answer["outcome"] == "review" else "deny",
        "assessment_id": answer["assessment_id"],
        "reason": answer["message_for_agent"],
        "allowances": answer.get("allowances", []),
    }
