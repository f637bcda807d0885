"""What `demur sync` has pulled from a SIEM, and has yet to close or reopen there."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "sync_marks",
        sa.Column("siem", sa.Text),
        sa.Column("name", sa.Text),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("siem", "name", name="pk_sync_marks"),
    )
    op.create_table(
        "synced_alerts",
        sa.Column("key", sa.Text),
        sa.Column("siem", sa.Text, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("revision", sa.Text, nullable=False),
        sa.Column("cases", sa.Integer, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("time", sa.Text, nullable=False),
        sa.Column("due", sa.Text),
        sa.Column("verdict", sa.Text),
        sa.Column("recall", sa.Text),
        sa.PrimaryKeyConstraint("key", name="pk_synced_alerts"),
    )
    op.create_index("ix_synced_alerts_state", "synced_alerts", ["siem", "state", "due"])
    op.create_table(
        "synced_cases",
        sa.Column("key", sa.Text),
        sa.Column("sequence", sa.BigInteger, autoincrement=False),
        sa.Column("current", sa.Boolean, nullable=False),
        sa.Column("rule", sa.Text, nullable=False),
        sa.Column("routine", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("key", "sequence", name="pk_synced_cases"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_synced_cases_sequence", "synced_cases", ["sequence"])
