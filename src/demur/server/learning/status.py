"""Where learning stands, for a page, a route or a terminal."""

from typing import NamedTuple

from sqlalchemy import Connection

from demur.gate.promoted import CHANGES, CONFIGURED, Change
from demur.server.learning import judge_store, promotions
from demur.server.learning.judge_store import Judge, State


class Status(NamedTuple):
    in_force: int
    """A judge's number; 0 for the configured history."""
    summary: str
    """One or two sentences that say it all."""
    judges: list[Judge]
    changes: list[Change]
    """Both newest first."""


def status(connection: Connection, limit: int = 50) -> Status:
    changes, judges = list(CHANGES.all(connection))[::-1], judge_store.latest(connection, limit)
    number = changes[0].number if changes else CONFIGURED
    if number != CONFIGURED:
        summary = f"Judge {number} is in force"
    elif judge_store.version_of(connection, CONFIGURED):
        summary = "The judge of the configured history is in force"
    else:
        summary = "No fitted judge is in force"
    if changes:
        deed = "promotion" if changes[0].action == "promote" else "rollback"
        forced = "forced " * bool(changes[0].overruled)
        summary += f", since a {forced}{deed} by {changes[0].by} on {changes[0].time:%Y-%m-%d}"
    summary += "."
    if judges and all(change.number != judges[0].number for change in changes):
        summary += _news(connection, judges[0])
    return Status(number, summary, judges, changes[:limit])


def _news(connection: Connection, newest: Judge) -> str:
    match newest.state:
        case State.FITTING:
            return f" Judge {newest.number} is being fitted."
        case State.FAILED:
            return f" The last refit failed: {newest.problem}."
        case State.READY:
            caveat = ", but only by force" * bool(promotions.concerns(connection, newest))
            return f" Judge {newest.number} can be promoted{caveat}."
        case State.DISCARDED:
            return ""
