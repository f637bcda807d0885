"""The service's tables. They share the chain's database, so that each change commits with its entry."""

from sqlalchemy import BigInteger, Column, Double, ForeignKey, Index, Integer, LargeBinary, Table, Text

from demur.store.ledger.schema import SEQUENCE, entries, metadata

# How far each reader of the chain has come.
progress = Table(
    "progress",
    metadata,
    Column("name", Text, primary_key=True),
    Column("sequence", BigInteger, nullable=False),
)

tallies = Table(
    "tallies",
    metadata,
    Column("day", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("count", BigInteger, nullable=False),
)

# One row for each assessment that was put before people, or that they gave a verdict unasked.
# It repeats the latest verdict, so that lists need no join.
reviews = Table(
    "reviews",
    metadata,
    Column("sequence", SEQUENCE, ForeignKey(entries.c.sequence), primary_key=True, autoincrement=False),
    Column("reason", Text, nullable=False),
    Column("audit_rate", Double),
    Column("group_key", Text, nullable=False),
    Column("pattern", Text, nullable=False),
    Column("urgency", Double, nullable=False),
    Column("state", Text, nullable=False),
    Column("reviewer", Text),
    Column("time", Text),
    Column("comment", Text),
    Column("approval", Text),
    Index("ix_reviews_group", "group_key", "state", "urgency"),
    Index("ix_reviews_state", "state", "sequence"),
    Index("ix_reviews_reason", "reason", "state"),
    Index("ix_reviews_time", "time", "sequence"),
)

# Every verdict on every case. `note` is its place in the chain. Only erasure changes a row: it takes the comment.
verdicts = Table(
    "verdicts",
    metadata,
    Column("sequence", BigInteger, ForeignKey(entries.c.sequence), primary_key=True, autoincrement=False),
    Column("note", BigInteger, primary_key=True, autoincrement=False),
    Column("verdict", Text, nullable=False),
    Column("reviewer", Text, nullable=False),
    Column("time", Text, nullable=False),
    Column("comment", Text),
    Column("approvals", Text, nullable=False),
    Column("needed", Integer, nullable=False),
    Index("ix_verdicts_note", "note"),
)

# Approvals whose verdicts have committed, until their files are written.
unissued_approvals = Table(
    "unissued_approvals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("token", Text, nullable=False),
)

# The alerts that a judge or a rule closed, under a digest of each host and actor, by the minute of the event.
closures = Table(
    "closures",
    metadata,
    Column("name", Text, primary_key=True),
    Column("minute", BigInteger, primary_key=True, autoincrement=False),
    Column("sequence", BigInteger, primary_key=True, autoincrement=False),
    sqlite_with_rowid=False,
)

# The names that a malicious verdict implicates, until their closures since that minute are queued.
recalls = Table(
    "recalls",
    metadata,
    Column("name", Text, primary_key=True),
    Column("note", BigInteger, primary_key=True, autoincrement=False),
    Column("since", BigInteger, nullable=False),
)

# The groups that have a waiting review, kept up so that the queue never has to count.
review_groups = Table(
    "review_groups",
    metadata,
    Column("key", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("waiting", BigInteger, nullable=False),
    Column("urgency", Double, nullable=False),
    Column("worst", BigInteger, nullable=False),
    Column("latest", BigInteger, nullable=False),
    Index("ix_review_groups_urgency", "urgency", "worst"),
    Index("ix_review_groups_reason", "reason", "urgency", "worst"),
    Index("ix_review_groups_kind", "kind", "urgency", "worst"),
)

# Reviews by the day of their decision, and by all that sets their chance of a verdict.
review_strata = Table(
    "review_strata",
    metadata,
    Column("day", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("outcome", Text, primary_key=True),
    Column("reason", Text, primary_key=True),
    Column("audit_rate", Double, primary_key=True),
    Column("band", Integer, primary_key=True, autoincrement=False),
    Column("queued", BigInteger, nullable=False),
    Column("malicious", BigInteger, nullable=False),
    Column("harmless", BigInteger, nullable=False),
)

# Fitted judges, which keep words from evidence. A note in the chain says which is in force.
judges = Table(
    "judges",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("state", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("time", Text, nullable=False),
    Column("heartbeat", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("problem", Text),
    Column("report", LargeBinary),
    Column("content", LargeBinary),
)

batches = Table(
    "batches",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("time", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("unreadable", BigInteger, nullable=False),
    Column("decided", BigInteger, nullable=False),
    Column("notices", LargeBinary, nullable=False),
    Index("ix_batches_state", "state", "time"),
)

# An item holds its case until it is decided, then only the assessment's id; or else why it was unreadable.
batch_items = Table(
    "batch_items",
    metadata,
    Column("batch", Text, ForeignKey(batches.c.id), primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("content", LargeBinary),
    Column("assessment", Text),
    Column("problem", LargeBinary),
)

# A digest of each thing that the last server to start judges by. Its workers must have the same.
terms = Table(
    "terms",
    metadata,
    Column("name", Text, primary_key=True),
    Column("digest", Text, nullable=False),
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("key", Text, primary_key=True),
    Column("request", Text, nullable=False),
    Column("result", Text, nullable=False),
    Column("time", Text, nullable=False),
    Index("ix_idempotency_keys_time", "time"),
)

# What each webhook wants. It is kept here so that any process that causes an event can post it.
subscriptions = Table(
    "subscriptions",
    metadata,
    Column("name", Text, primary_key=True),
    Column("events", Text, nullable=False),
    Column("kinds", Text, nullable=False),
    Column("since", BigInteger, nullable=False),
)

# Events not yet delivered. One that is no longer `due` has been given up on.
outbox = Table(
    "outbox",
    metadata,
    Column("id", Text, primary_key=True),
    Column("subscription", Text, nullable=False),
    Column("type", Text, nullable=False),
    Column("sequence", BigInteger, nullable=False),
    Column("time", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("due", Text),
    Column("problem", Text),
    Index("ix_outbox_due", "subscription", "due", "sequence"),
)
