"""The ledger's tables. A change here needs a migration, and a new `REVISION`."""

from sqlalchemy import BigInteger, Column, ForeignKey, Index, Integer, LargeBinary, MetaData, Table, Text

REVISION = "0011"

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
    }
)

# Only a key declared INTEGER is SQLite's row id.
SEQUENCE = BigInteger().with_variant(Integer, "sqlite")

identity = Table("identity", metadata, Column("id", Text, primary_key=True))

configurations = Table(
    "configurations",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

# The chain: `chain.Header` and its hash. No evidence is kept here.
entries = Table(
    "entries",
    metadata,
    Column("sequence", SEQUENCE, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False, unique=True),
    Column("time", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("findings", Text, nullable=False),
    Column("configuration", Text, nullable=False),
    Column("body_digest", Text, nullable=False),
    Column("hash", Text, nullable=False),
)

# All that an assessment holds of its evidence, kept apart so that the chain can outlive it.
bodies = Table(
    "bodies",
    metadata,
    Column("sequence", SEQUENCE, ForeignKey(entries.c.sequence), primary_key=True, autoincrement=False),
    Column("salt", Text, nullable=False),
    Column("fingerprint", Text, nullable=False, unique=True),
    Column("content", LargeBinary, nullable=False),
    Column("base", BigInteger),
)

# For each shape of body, the one that the next will be compressed against. Only writers read it.
bases = Table(
    "bases",
    metadata,
    Column("shape", Text, primary_key=True),
    Column("sequence", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# Each row is the body of a `spend` entry, so it cannot vanish unnoticed.
spent_approvals = Table(
    "spent_approvals",
    metadata,
    Column("sequence", SEQUENCE, ForeignKey(entries.c.sequence), primary_key=True, autoincrement=False),
    Column("approval_id", Text, nullable=False, unique=True),
    Column("case_digest", Text, nullable=False),
)

# Each row is the body of an `erasure` entry: no assessment up to `through` has a body any longer.
erasures = Table(
    "erasures",
    metadata,
    Column("sequence", SEQUENCE, ForeignKey(entries.c.sequence), primary_key=True, autoincrement=False),
    Column("through", BigInteger, nullable=False),
)

# Finds the permits whose case's id is not in its plain spelling. The fingerprint finds the others.
respellings = Table(
    "respellings",
    metadata,
    Column("sequence", SEQUENCE, primary_key=True, autoincrement=False),
    Column("case_key", Text, nullable=False),
    Index("ix_respellings_case_key", "case_key"),
)

# The state behind the limits on actions. The rows of one sequence are the body of an `activity` entry.
activity = Table(
    "activity",
    metadata,
    Column("sequence", SEQUENCE, ForeignKey(entries.c.sequence), primary_key=True, autoincrement=False),
    Column("subject", Text, primary_key=True),
    Column("time", Text, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Index("ix_activity_subject", "subject", "time", "sequence"),
    sqlite_with_rowid=False,
)

# How often each rule has fired, by the hour of the events. A decision records the counts that it used.
firings = Table(
    "firings",
    metadata,
    Column("key", Text, primary_key=True),
    Column("counts", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

# When each host or account had an alert held. `alert` is empty if that minute had several.
holds = Table(
    "holds",
    metadata,
    Column("name", Text, primary_key=True),
    Column("severity", Integer, primary_key=True, autoincrement=False),
    Column("minute", BigInteger, primary_key=True, autoincrement=False),
    Column("alert", Text, nullable=False),
    sqlite_with_rowid=False,
)
