"""Decisions to record, and a way into a ledger's file."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

from demur.core.arbiter import arbitrate
from demur.core.assessment import Configuration
from demur.core.case import Case, Evidence, Origin
from demur.core.hearing import Hearing, Ruling

NOW = datetime(2026, 3, 2, 9, 30, tzinfo=UTC)
CONFIGURATION = Configuration(demur="0.1.0", policy="// none", judges=(("precedent", "a1"),))


def decided(name, text="Failed password for root", **changes):
    evidence = (Evidence("rule.id", "5710", Origin.SYSTEM), Evidence("full_log", f"{text} ({name})"))
    case = Case(id=str(name), evidence=evidence, format="wazuh", rule="5710", time=NOW)
    hearing = Hearing(**{"case": case, "now": NOW, "ruling": Ruling(), **changes})
    return hearing, arbitrate(hearing)


def record(ledger, *decisions, configuration=CONFIGURATION):
    with ledger.transaction() as book:
        return book.append(configuration, decisions)


def sql(home, *statements):
    """Run statements behind the ledger's back; returns the rows of the last."""
    with closing(sqlite3.connect(home / "ledger.db", isolation_level=None)) as connection:
        return [connection.execute(statement).fetchall() for statement in statements][-1]
