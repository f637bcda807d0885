"""`demur sync` and `demur reopen`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from demur.cli import options
from demur.cli.output import notice, say

if TYPE_CHECKING:
    from collections import Counter
    from threading import Event

    from demur.gate.pipeline import Pipeline
    from demur.server.sync.rounds import Sync

_FOR_ALERTS = [name for name in options.GATE if name not in ("kind", "manifest")]


@options.for_settings(*options.SIEM, "close", *_FOR_ALERTS)
def sync(
    context: typer.Context,
    watch: Annotated[bool, typer.Option("--watch", help="Keep going, with a round every minute.")] = False,
) -> None:
    """Pull open alerts from a SIEM, decide them, and bring back analysts' verdicts."""
    import logging
    import time
    from collections import Counter

    from demur.cli.service.first_sync import with_history
    from demur.cli.terminal import spinner
    from demur.server.background_tasks import BackgroundTask, running
    from demur.settings import load_settings

    logging.basicConfig(format="demur: %(message)s")
    given = with_history(options.given(context))
    settings = load_settings(**given)
    with _synchronising(given, watching=watch) as (synchroniser, stopping):
        if (known := _synced_siems(synchroniser)) and synchroniser.siem not in known:
            notice(
                "this address is new to the ledger, so its alerts are decided afresh; "
                "if the SIEM is one that demur already syncs with, write the address as you did before"
            )
        if not settings.close:
            notice(
                "in shadow mode, so nothing is closed in the SIEM; when the report looks right, add --close"
            )
        told = Counter[str]()

        def step() -> bool:
            try:
                return synchroniser.step()
            finally:
                if news := synchroniser.counts - told:
                    print(_summary(news), flush=True)
                    told.update(news)

        if watch:
            with running([BackgroundTask("sync", step, pause=settings.sync_seconds)], stopping):
                while not stopping.is_set():  # Not `wait`, whose lock the signal's handler needs.
                    time.sleep(0.2)
            return
        try:
            with spinner("Synchronising") as show:
                while synchroniser.step():
                    show(_summary(synchroniser.counts))
        finally:
            if summary := _summary(synchroniser.counts):
                say(summary)
        if not summary:
            say("Nothing is new.")
        _tell_owed(synchroniser)


@options.for_settings(*options.SIEM, "timezone", "dates")
def reopen(
    context: typer.Context,
    rule: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only alerts of this rule; repeatable.")
    ] = None,
    routine: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only those closed under this routine, as the comment names it."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Only those closed since then, such as 2026-11-17 or 8h."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only those closed by then. A date is included.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count them, and change nothing.")] = False,
) -> None:
    """Reopen in the SIEM what demur closed under a rule or a routine, or in a period."""
    import logging
    from threading import Event

    from demur.core.errors import InputError
    from demur.files.times import parse_moment
    from demur.gate.builder import build
    from demur.server.sync import tracking

    logging.basicConfig(format="demur: %(message)s")
    if not (rule or routine or since or until):
        raise InputError("say what to reopen, with --rule, --routine, --since or --until")
    settings = options.settings_from(context)
    start = None if since is None else parse_moment(since, settings.timezone, settings.day_first)
    end = None if until is None else parse_moment(until, settings.timezone, settings.day_first, end=True)
    if start and end and start >= end:
        raise InputError("--since is not earlier than --until")
    if not all(name.isprintable() for name in (*(rule or ()), *(routine or ()))):
        raise InputError("a rule's or routine's name must be printable text")
    # Nothing is decided, and a broken judge, policy or list may be the very reason for reopening.
    unused: dict[str, object] = {
        "policy": None,
        "assets": [],
        "indicators": [],
        "approvals": [],
        "maps": [],
        "formats": [],
    }
    with (
        closing(pipeline := build(settings.without_judges().model_copy(update=unused))),
        closing(_sync_through(lambda: pipeline, Event())) as synchroniser,
    ):
        chosen = tracking.chosen(synchroniser.siem, rule or [], routine or [], start, end)
        with synchroniser.ledger.transaction() as transaction:
            if dry_run:
                count = tracking.count_shut(transaction.connection, *chosen)
            else:
                count = tracking.recall(transaction.connection, "an operator took the closure back", *chosen)
        if not count and synchroniser.siem not in _synced_siems(synchroniser):
            raise InputError(
                "this ledger has no alerts from that address; give --siem exactly as `demur sync` has it, "
                "and use the same home"
            )
        if dry_run:
            say(f"{count:,} alert{'s' * (count != 1)} would be reopened.")
            return
        try:
            while synchroniser.reopen():
                pass
        finally:
            say(f"{count:,} matched, {synchroniser.counts['reopened']:,} reopened.")
            _tell_owed(synchroniser)
        if count and (rule or routine):
            notice("new alerts like these still close; give one a malicious verdict, or add a policy rule")


@contextmanager
def _synchronising(given: dict[str, Any], *, watching: bool) -> Iterator[tuple["Sync", "Event"]]:
    import signal
    import threading

    from demur.cli.terminal import tell
    from demur.files.reading.documents import Warnings
    from demur.server.server_gate import ServerGate

    warnings, stopping = Warnings(), threading.Event()
    with ExitStack() as stack:
        gate = stack.enter_context(closing(ServerGate(given, {}, warnings)))
        tell(warnings)
        synchroniser = stack.enter_context(closing(_sync_through(lambda: gate.pipeline(gate.kind), stopping)))
        if watching:
            gate.reload_on_hangup()
            for stop in signal.SIGINT, signal.SIGTERM:
                signal.signal(stop, lambda *_: stopping.set())
        yield synchroniser, stopping


def _sync_through(gate: Callable[[], "Pipeline"], stopping: "Event") -> "Sync":
    from demur.files.home import open_home
    from demur.server.review.service import ReviewService
    from demur.server.sync.rounds import Sync

    settings = gate().settings
    return Sync(gate, ReviewService.configured(gate().ledger, open_home(settings.home), settings), stopping)


def _synced_siems(synchroniser: "Sync") -> set[str]:
    from demur.server.sync import marks

    with synchroniser.ledger.reading() as connection:
        return marks.synced_siems(connection)


def _summary(counts: "Counter[str]") -> str:
    assessed = sum(counts[each] for each in ("permit", "review", "deny", "shadowed"))
    parts = {
        "permit": "permitted",
        "shadowed": "would have been permitted",
        "review": "held",
        "deny": "denied",
        "unreadable": "unreadable",
    }
    outcomes = ", ".join(f"{counts[name]:,} {word}" for name, word in parts.items() if counts[name])
    done = {"closed": "closed in the SIEM", "reopened": "reopened", "verdicts": "judged by analysts"}
    sentences = [f"{assessed:,} assessed: {outcomes}"] if outcomes else []
    sentences += [f"{counts[name]:,} {words}" for name, words in done.items() if counts[name]]
    return "; ".join(sentences)


def _tell_owed(synchroniser: "Sync") -> None:
    for state, count in synchroniser.owed().items():
        if count:
            alerts = "1 alert still waits" if count == 1 else f"{count:,} alerts still wait"
            notice(f"{alerts} for {state}, which a later round of `demur sync` will try again")
