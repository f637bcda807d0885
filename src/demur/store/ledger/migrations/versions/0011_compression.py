"""Bodies are compressed from here on. Earlier ones stay as they are."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("bodies", sa.Column("base", sa.BigInteger))
    op.create_table(
        "bases",
        sa.Column("shape", sa.Text),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("shape", name="pk_bases"),
        sqlite_with_rowid=False,
    )
