"""Erasures, and the index of permits by their case's id in its plain spelling."""

import msgspec
import sqlalchemy as sa
from alembic import op

from demur.store.ledger.records import respelled_key

revision = "0004"
down_revision = "0003"


class _Case(msgspec.Struct):
    id: str


class _Hearing(msgspec.Struct):
    case: _Case


class _Body(msgspec.Struct):
    hearing: _Hearing


def upgrade() -> None:
    sequence = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "erasures",
        sa.Column("sequence", sequence, autoincrement=False),
        sa.Column("through", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("sequence", name="pk_erasures"),
        sa.ForeignKeyConstraint(["sequence"], ["entries.sequence"], name="fk_erasures_sequence"),
    )
    respellings = op.create_table(
        "respellings",
        sa.Column("sequence", sequence, autoincrement=False),
        sa.Column("case_key", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("sequence", name="pk_respellings"),
    )
    op.create_index("ix_respellings_case_key", "respellings", ["case_key"])
    op.bulk_insert(respellings, _respelled_permits())
    if op.get_bind().dialect.name == "postgresql":
        # The planner's statistics would keep samples of evidence after it was erased.
        op.execute("ALTER TABLE bodies ALTER content SET STATISTICS 0")


def _respelled_permits() -> list[dict[str, object]]:
    permits = "SELECT sequence, content FROM bodies JOIN entries USING (sequence) WHERE outcome = 'permit'"
    rows: list[dict[str, object]] = []
    for sequence, content in op.get_bind().exec_driver_sql(permits):
        try:
            key = respelled_key(msgspec.json.decode(content, type=_Body).hearing.case.id)
        except (msgspec.DecodeError, TypeError, UnicodeError):  # Verification will name it.
            continue
        if key:
            rows.append({"sequence": sequence, "case_key": key})
    return rows
