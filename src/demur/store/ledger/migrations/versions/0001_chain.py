"""The chain, its bodies, and this ledger's identity."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    sequence = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    identity = op.create_table(
        "identity",
        sa.Column("id", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_identity"),
    )
    op.bulk_insert(identity, [{"id": secrets.token_hex(16)}])
    op.create_table(
        "configurations",
        sa.Column("digest", sa.Text),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_configurations"),
    )
    op.create_table(
        "entries",
        sa.Column("sequence", sequence, autoincrement=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("time", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("findings", sa.Text, nullable=False),
        sa.Column("configuration", sa.Text, nullable=False),
        sa.Column("body_digest", sa.Text, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("sequence", name="pk_entries"),
        sa.UniqueConstraint("id", name="uq_entries_id"),
    )
    op.create_table(
        "bodies",
        sa.Column("sequence", sequence, autoincrement=False),
        sa.Column("salt", sa.Text, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("sequence", name="pk_bodies"),
        sa.ForeignKeyConstraint(["sequence"], ["entries.sequence"], name="fk_bodies_sequence"),
        sa.UniqueConstraint("fingerprint", name="uq_bodies_fingerprint"),
    )
    op.create_table(
        "spent_approvals",
        sa.Column("sequence", sequence, autoincrement=False),
        sa.Column("approval_id", sa.Text, nullable=False),
        sa.Column("case_digest", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("sequence", name="pk_spent_approvals"),
        sa.ForeignKeyConstraint(["sequence"], ["entries.sequence"], name="fk_spent_approvals_sequence"),
        sa.UniqueConstraint("approval_id", name="uq_spent_approvals_approval_id"),
    )
