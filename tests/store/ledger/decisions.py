"""Decisions to record, and a way into a ledger's database."""

import os
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from demur.core.arbiter import arbitrate
from demur.core.assessment import Configuration
from demur.core.case import Case, Evidence, Origin
from demur.core.decision import DecisionInputs, PolicyResult
from demur.store.ledger import compression
from tests.support.postgres import execute

NOW = datetime(2026, 3, 2, 9, 30, tzinfo=UTC)
CONFIGURATION = Configuration(demur="0.1.0", policy="// none", judges=(("precedent", "a1"),))

on_sqlite = pytest.mark.parametrize("either_database", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize(
    "either_database", [pytest.param("postgres", marks=pytest.mark.extra)], indirect=True
)


def decided(name, text="Failed password for root", **changes):
    evidence = (Evidence("rule.id", "5710", Origin.SYSTEM), Evidence("full_log", f"{text} ({name})"))
    case = Case(id=str(name), evidence=evidence, format="wazuh", rule="5710", time=NOW)
    inputs = DecisionInputs(**{"case": case, "now": NOW, "policy_result": PolicyResult(), **changes})
    return inputs, arbitrate(inputs)


def uncompressed(monkeypatch):
    """Bodies are stored as they were before schema 0011."""
    monkeypatch.setattr(compression, "MOST_SHARED", 0)
    monkeypatch.setattr(compression, "compress", bytes)


def record(ledger, *decisions, configuration=CONFIGURATION):
    with ledger.transaction() as transaction:
        return transaction.append(configuration, decisions)


def sql(home, *statements):
    """Run statements behind the ledger's back; returns the rows of the last."""
    if url := os.environ.get("DEMUR_DATABASE"):
        translated = [re.sub(r"\bx'(\w+)'", r"'\\x\1'::bytea", statement) for statement in statements]
        return execute(url, "SET session_replication_role = replica", *translated)  # No foreign keys.
    with closing(sqlite3.connect(home / "ledger.db", isolation_level=None)) as connection:
        return [connection.execute(statement).fetchall() for statement in statements][-1]
