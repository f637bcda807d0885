"""How often each rule has fired, and when each host or account had an alert held."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "firings",
        sa.Column("key", sa.Text),
        sa.Column("counts", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_firings"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "holds",
        sa.Column("name", sa.Text),
        sa.Column("severity", sa.Integer, autoincrement=False),
        sa.Column("minute", sa.BigInteger, autoincrement=False),
        sa.Column("alert", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("name", "severity", "minute", name="pk_holds"),
        sqlite_with_rowid=False,
    )
