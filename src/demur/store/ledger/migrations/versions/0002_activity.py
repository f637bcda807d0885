"""What agents have done, for the limits on actions."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "activity",
        sa.Column("sequence", sa.BigInteger().with_variant(sa.Integer, "sqlite"), autoincrement=False),
        sa.Column("subject", sa.Text),
        sa.Column("time", sa.Text, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("sequence", "subject", name="pk_activity"),
        sa.ForeignKeyConstraint(["sequence"], ["entries.sequence"], name="fk_activity_sequence"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_activity_subject", "activity", ["subject", "time", "sequence"])
