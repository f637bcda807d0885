"""The review queue, batches and idempotency keys."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "progress",
        sa.Column("name", sa.Text),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_progress"),
    )
    op.create_table(
        "tallies",
        sa.Column("day", sa.Text),
        sa.Column("kind", sa.Text),
        sa.Column("name", sa.Text),
        sa.Column("count", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("day", "kind", "name", name="pk_tallies"),
    )
    op.create_table(
        "reviews",
        sa.Column("sequence", sa.BigInteger().with_variant(sa.Integer, "sqlite"), autoincrement=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("audit_rate", sa.Double),
        sa.Column("group_key", sa.Text, nullable=False),
        sa.Column("pattern", sa.Text, nullable=False),
        sa.Column("urgency", sa.Double, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("reviewer", sa.Text),
        sa.Column("time", sa.Text),
        sa.Column("comment", sa.Text),
        sa.Column("approval", sa.Text),
        sa.PrimaryKeyConstraint("sequence", name="pk_reviews"),
        sa.ForeignKeyConstraint(["sequence"], ["entries.sequence"], name="fk_reviews_sequence"),
    )
    op.create_index("ix_reviews_group", "reviews", ["group_key", "state", "urgency"])
    op.create_index("ix_reviews_state", "reviews", ["state", "sequence"])
    op.create_index("ix_reviews_reason", "reviews", ["reason", "state"])
    op.create_index("ix_reviews_time", "reviews", ["time", "sequence"])
    op.create_table(
        "review_groups",
        sa.Column("key", sa.Text),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("waiting", sa.BigInteger, nullable=False),
        sa.Column("urgency", sa.Double, nullable=False),
        sa.Column("worst", sa.BigInteger, nullable=False),
        sa.Column("latest", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_review_groups"),
    )
    op.create_index("ix_review_groups_urgency", "review_groups", ["urgency", "worst"])
    op.create_index("ix_review_groups_reason", "review_groups", ["reason", "urgency", "worst"])
    op.create_index("ix_review_groups_kind", "review_groups", ["kind", "urgency", "worst"])
    op.create_table(
        "review_strata",
        sa.Column("day", sa.Text),
        sa.Column("kind", sa.Text),
        sa.Column("outcome", sa.Text),
        sa.Column("reason", sa.Text),
        sa.Column("audit_rate", sa.Double),
        sa.Column("band", sa.Integer, autoincrement=False),
        sa.Column("queued", sa.BigInteger, nullable=False),
        sa.Column("malicious", sa.BigInteger, nullable=False),
        sa.Column("harmless", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint(
            "day", "kind", "outcome", "reason", "audit_rate", "band", name="pk_review_strata"
        ),
    )
    op.create_table(
        "judges",
        sa.Column("number", sa.Integer, autoincrement=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("time", sa.Text, nullable=False),
        sa.Column("heartbeat", sa.Text, nullable=False),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("problem", sa.Text),
        sa.Column("report", sa.LargeBinary),
        sa.Column("content", sa.LargeBinary),
        sa.PrimaryKeyConstraint("number", name="pk_judges"),
    )
    op.create_table(
        "batches",
        sa.Column("id", sa.Text),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("time", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("unreadable", sa.BigInteger, nullable=False),
        sa.Column("decided", sa.BigInteger, nullable=False),
        sa.Column("notices", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_batches"),
    )
    op.create_index("ix_batches_state", "batches", ["state", "time"])
    op.create_table(
        "batch_items",
        sa.Column("batch", sa.Text),
        sa.Column("position", sa.Integer, autoincrement=False),
        sa.Column("content", sa.LargeBinary),
        sa.Column("assessment", sa.Text),
        sa.Column("problem", sa.LargeBinary),
        sa.PrimaryKeyConstraint("batch", "position", name="pk_batch_items"),
        sa.ForeignKeyConstraint(["batch"], ["batches.id"], name="fk_batch_items_batch"),
    )
    op.create_table(
        "idempotency_keys",
        sa.Column("key", sa.Text),
        sa.Column("request", sa.Text, nullable=False),
        sa.Column("result", sa.Text, nullable=False),
        sa.Column("time", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_idempotency_keys"),
    )
    op.create_index("ix_idempotency_keys_time", "idempotency_keys", ["time"])
    op.create_table(
        "subscriptions",
        sa.Column("name", sa.Text),
        sa.Column("events", sa.Text, nullable=False),
        sa.Column("kinds", sa.Text, nullable=False),
        sa.Column("since", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_subscriptions"),
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.Text),
        sa.Column("subscription", sa.Text, nullable=False),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("time", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due", sa.Text),
        sa.Column("problem", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_outbox"),
    )
    op.create_index("ix_outbox_due", "outbox", ["subscription", "due", "sequence"])
