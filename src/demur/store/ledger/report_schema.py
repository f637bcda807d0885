"""The counters behind `demur report`.

`day` is the event's, in UTC. `rule` is a digest of a format and a rule, or empty once their evidence is erased.
`last` is the latest entry that a row counts, which tells erasure when the row must go.
"""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, Table, Text

from demur.store.ledger.schema import SEQUENCE, metadata

report_rules = Table(
    "report_rules",
    metadata,
    Column("rule", Text, primary_key=True),
    Column("format", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("last", BigInteger, nullable=False),
)

# Alerts and their verdicts. An audit's verdict is under the chance of its draw, and all else under 0.
# `unanswered` are closures that were put before a person, and have no verdict that says what they were.
report_counts = Table(
    "report_counts",
    metadata,
    Column("day", Text, primary_key=True),
    Column("rule", Text, primary_key=True),
    Column("fate", Text, primary_key=True),
    Column("chance", Double, primary_key=True),
    Column("alerts", BigInteger, nullable=False),
    Column("malicious", BigInteger, nullable=False),
    Column("harmless", BigInteger, nullable=False),
    Column("unanswered", BigInteger, nullable=False),
    Column("first", BigInteger, nullable=False),
    Column("last", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# What each exception would match. `names` stays empty until a closure has them all in trusted fields.
report_scopes = Table(
    "report_scopes",
    metadata,
    Column("rule", Text, primary_key=True),
    Column("scope", Text, primary_key=True),
    Column("day", Text, primary_key=True),
    Column("shape", Integer, nullable=False),
    Column("names", Text, nullable=False),
    Column("alerts", BigInteger, nullable=False),
    Column("closed", BigInteger, nullable=False),
    Column("held", BigInteger, nullable=False),
    Column("malicious", BigInteger, nullable=False),
    Column("last", BigInteger, nullable=False),
    Index("ix_report_scopes_closed", "rule", "closed", "day"),
    sqlite_with_rowid=False,
)

# Why alerts were held: a finding's code, and the field that was new, if any.
report_causes = Table(
    "report_causes",
    metadata,
    Column("rule", Text, primary_key=True),
    Column("day", Text, primary_key=True),
    Column("code", Text, primary_key=True),
    Column("field", Text, primary_key=True),
    Column("alerts", BigInteger, nullable=False),
    Column("last", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# The verdict that is counted for each alert, so that a correction can take it out again.
# Of several decisions on one alert, one has the verdict, with the day and fate that it counts under.
report_verdicts = Table(
    "report_verdicts",
    metadata,
    Column("sequence", SEQUENCE, primary_key=True, autoincrement=False),
    Column("day", Text, nullable=False),
    Column("fate", Text, nullable=False),
    Column("verdict", Text, nullable=False),
)
