"""The tables of `demur sync`. They share the chain's database, so a decision commits with the closure it calls for."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, Table, Text

from demur.store.ledger.schema import metadata

# How far each listing of each SIEM has been read, and how the last round went.
sync_marks = Table(
    "sync_marks",
    metadata,
    Column("siem", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

# Every alert that was pulled. One that is `due` has yet to be closed or reopened.
synced_alerts = Table(
    "synced_alerts",
    metadata,
    Column("key", Text, primary_key=True),
    Column("siem", Text, nullable=False),
    Column("id", Text, nullable=False),
    Column("revision", Text, nullable=False),
    Column("cases", Integer, nullable=False),
    Column("state", Text, nullable=False),
    Column("time", Text, nullable=False),
    Column("due", Text),
    Column("verdict", Text),
    Column("recall", Text),
    Index("ix_synced_alerts_state", "siem", "state", "due"),
)

# The assessments of each. Those of an earlier revision are no longer `current`.
synced_cases = Table(
    "synced_cases",
    metadata,
    Column("key", Text, primary_key=True),
    Column("sequence", BigInteger, primary_key=True, autoincrement=False),
    Column("current", Boolean, nullable=False),
    Column("rule", Text, nullable=False),
    Column("routine", Text, nullable=False),
    Index("ix_synced_cases_sequence", "sequence"),
    sqlite_with_rowid=False,
)
