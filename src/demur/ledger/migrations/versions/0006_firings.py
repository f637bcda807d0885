"""How often each rule has fired, for the routine judge's bursts."""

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
