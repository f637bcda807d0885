"""Gives a gate that has a SIEM and no history the judge that is fitted on that SIEM's past verdicts."""

import threading
from contextlib import ExitStack
from datetime import timedelta
from typing import Any

from demur.cli.alerts.backtest_report import show_overall
from demur.cli.output import notice, say
from demur.cli.terminal import plain_console, spinner, tell
from demur.core.errors import InputError
from demur.files.reading.documents import Warnings
from demur.gate.policy import Policy
from demur.judges.fitted import Fitted, fit
from demur.judges.from_history import make_embedder
from demur.kinds.alerts.backtest import backtest
from demur.kinds.alerts.history.loading import load_history
from demur.server.sync import first_use
from demur.server.sync.rounds import alone, folder_of, named_siem
from demur.settings import Settings, load_settings
from demur.siem.interface import Connector
from demur.siem.products import connect

_VERDICT_DELAY = timedelta(hours=1)


def with_history(given: dict[str, Any]) -> dict[str, Any]:
    """`given` are the arguments of `load_settings`. Only the first use asks the SIEM."""
    settings = load_settings(**given)
    if settings.history is not None:
        return given
    named_siem(settings)
    connector, folder = connect(settings, threading.Event()), folder_of(settings)
    judge, nothing_to_learn = folder / "judge", folder / "no-history"
    with ExitStack() as stack, alone(settings):
        stack.callback(connector.disconnect)
        if not (Fitted.is_in(judge) or nothing_to_learn.exists()):
            if fitted := _learn(settings, connector):
                fitted.save(judge)
            else:
                nothing_to_learn.touch()
    return given | {"history": judge} if Fitted.is_in(judge) else given


def _learn(settings: Settings, connector: Connector) -> Fitted | None:
    path, warnings = first_use.export_path(settings), Warnings()
    with spinner("Reading past verdicts") as show:
        closed = first_use.export_verdicts(
            settings, connector, lambda count: show(f"Read {count:,} closed alerts")
        )
    say(f"The SIEM has {closed:,} alerts that people closed in the last {settings.history_days:g} days.")
    own = settings.model_copy(update={"formats": settings.formats or list(connector.formats)})
    try:
        precedents = load_history(path, own, warnings).precedents
    except InputError as error:
        cause = f" ({error})" if closed else ""
        notice(f"there are no verdicts to learn from{cause}")
        notice("every alert is held until analysts give verdicts, or you give a file of them with --history")
        return None
    tell(warnings)
    attacks = sum(each.malicious for each in precedents)
    say(f"{len(precedents) - attacks:,} were benign and {attacks:,} malicious. They are saved in {path}")
    with spinner("Fitting"):
        results = None
        if any(each.case.time for each in precedents):
            results = backtest(precedents, settings, Policy.load(settings.policy), _VERDICT_DELAY)
        fitted, _ = fit(precedents, lambda: make_embedder(settings), max_miss=settings.max_miss)
    if results:
        say(
            "Replayed in time order, with each verdict given an hour after its alert, demur would have done this:"
        )
        show_overall(plain_console(), results)
        say("For each day and rule, run `demur backtest` on that file.")
    return fitted
