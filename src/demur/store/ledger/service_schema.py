"""The service's tables. They share the chain's database, so that each change commits with its entry."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    false,
)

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
    # The `latest` of its queue entry once it had begun to wait there.
    Column("joined", BigInteger, nullable=False, server_default="0"),
    # Alerts with one digest are copies. Of those that wait, all but one are spare, and are not counted.
    Column("digest", Text),
    Column("spare", Boolean, nullable=False, server_default=false()),
    Column("recalled_by", BigInteger),
    Index("ix_reviews_group", "group_key", "state", "urgency"),
    Index("ix_reviews_varieties", "group_key", "state", "spare", "pattern", "urgency", "sequence"),
    Index("ix_reviews_digest", "digest"),
    Index("ix_reviews_recalled_by", "recalled_by"),
    Index("ix_reviews_state", "state", "sequence"),
    Index("ix_reviews_reason", "reason", "state"),
    Index("ix_reviews_time", "time", "sequence"),
)

# Every verdict on every case. `note` is its place in the chain. Erasure takes the comment, and an undo marks the row.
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
    # A verdict on many cases takes several notes. The first of them names it.
    Column("id", BigInteger, nullable=False, server_default="0"),
    Column("undone_by", Text),
    Index("ix_verdicts_note", "note"),
    Index("ix_verdicts_id", "id", "sequence"),
)

# Approvals whose verdicts have committed, until their files are written.
unissued_approvals = Table(
    "unissued_approvals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("token", Text, nullable=False),
)

# Alerts that were closed, or would have been, under a digest of each host and actor, by the event's minute.
closures = Table(
    "closures",
    metadata,
    Column("name", Text, primary_key=True),
    Column("minute", BigInteger, primary_key=True, autoincrement=False),
    Column("sequence", BigInteger, primary_key=True, autoincrement=False),
    sqlite_with_rowid=False,
)

# The names that a malicious verdict implicates. One is `done` once its closures since that minute are queued.
recalls = Table(
    "recalls",
    metadata,
    Column("name", Text, primary_key=True),
    Column("note", BigInteger, primary_key=True, autoincrement=False),
    Column("since", BigInteger, nullable=False),
    Column("attack", BigInteger, nullable=False, server_default="0"),
    Column("done", Integer, nullable=False, server_default="0"),
    Index("ix_recalls_done", "done", "note"),
)

# The lines of the queue, kept up so that it never has to count. Times are those of the events, in seconds.
# An entry stays when nothing in it waits, for links to it and for an undo.
queue_entries = Table(
    "queue_entries",
    metadata,
    Column("key", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("shadow", Boolean, nullable=False),
    Column("open", Boolean, nullable=False),
    Column("waiting", BigInteger, nullable=False),
    Column("groups", BigInteger, nullable=False),
    Column("urgency", Double, nullable=False),
    Column("worst", BigInteger, nullable=False),
    Column("rank", Double, nullable=False),
    Column("latest", BigInteger, nullable=False),
    Column("first", BigInteger, nullable=False),
    Column("last", BigInteger, nullable=False),
    # Digests of as many of its waiting rules and hosts as count toward its rank.
    Column("rules", Text, nullable=False),
    Column("hosts", Text, nullable=False),
    Column("links", Integer, nullable=False),
    Column("merged_into", Text),
    Index("ix_queue_entries_rank", "open", "rank", "worst", "kind", "reason"),
    Index("ix_queue_entries_first", "open", "first", "worst"),
    Index("ix_queue_entries_last", "open", "last", "worst"),
    Index("ix_queue_entries_waiting", "open", "waiting", "worst"),
)

# The cases of one entry that have the same rule, title, parties and findings. `rule` and `host` are digests.
# `rule` is null until a group from an older ledger has been indexed.
review_groups = Table(
    "review_groups",
    metadata,
    Column("key", Text, primary_key=True),
    Column("entry", Text, nullable=False),
    Column("rule", Text),
    Column("host", Text, nullable=False),
    Column("severity", Integer, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("waiting", BigInteger, nullable=False),
    Column("urgency", Double, nullable=False),
    Column("worst", BigInteger, nullable=False),
    Column("newest", BigInteger, nullable=False),
    Column("first", BigInteger, nullable=False),
    Column("last", BigInteger, nullable=False),
    Index("ix_review_groups_entry", "entry", "rule"),
    Index("ix_review_groups_rule", "rule"),
    Index("ix_review_groups_severity", "severity", "waiting", "entry"),
    Index("ix_review_groups_newest", "newest"),
)

# Each entry that a group has been in, and from which `latest`, so that a merge never widens a verdict.
memberships = Table(
    "memberships",
    metadata,
    Column("entry", Text, primary_key=True),
    Column("group_key", Text, primary_key=True),
    Column("since", BigInteger, nullable=False),
    Index("ix_memberships_group", "group_key"),
    sqlite_with_rowid=False,
)

# Digests of the names by which alerts join an incident, with when each was seen in it.
incident_links = Table(
    "incident_links",
    metadata,
    Column("entry", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("first", BigInteger, nullable=False),
    Column("last", BigInteger, nullable=False),
    Column("sequence", BigInteger, nullable=False),
    Index("ix_incident_links_name", "name", "last"),
    sqlite_with_rowid=False,
)

# The names, rules and titles that can be searched, once each. `text` is evidence, so no index holds it.
search_words = Table(
    "search_words",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("text", Text, nullable=False),
)

search_index = Table(
    "search_index",
    metadata,
    Column("word", Text, primary_key=True),
    Column("group_key", Text, primary_key=True),
    Index("ix_search_index_group", "group_key"),
    sqlite_with_rowid=False,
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
