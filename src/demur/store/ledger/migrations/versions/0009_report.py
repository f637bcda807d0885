"""The report's counters. They start empty, and their reader fills them from the start of the chain."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "report_rules",
        *_texts("rule", "format", "name", "title"),
        *_counts("last"),
        sa.PrimaryKeyConstraint("rule", name="pk_report_rules"),
    )
    op.create_table(
        "report_counts",
        *_texts("day", "rule", "fate"),
        sa.Column("chance", sa.Double, nullable=False),
        *_counts("alerts", "malicious", "harmless", "unanswered", "first", "last"),
        sa.PrimaryKeyConstraint("day", "rule", "fate", "chance", name="pk_report_counts"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "report_scopes",
        *_texts("rule", "scope", "day"),
        sa.Column("shape", sa.Integer, nullable=False),
        *_texts("names"),
        *_counts("alerts", "closed", "held", "malicious", "last"),
        sa.PrimaryKeyConstraint("rule", "scope", "day", name="pk_report_scopes"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_report_scopes_closed", "report_scopes", ["rule", "closed", "day"])
    op.create_table(
        "report_causes",
        *_texts("rule", "day", "code", "field"),
        *_counts("alerts", "last"),
        sa.PrimaryKeyConstraint("rule", "day", "code", "field", name="pk_report_causes"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "report_verdicts",
        sa.Column("sequence", sa.BigInteger().with_variant(sa.Integer, "sqlite"), autoincrement=False),
        *_texts("day", "fate", "verdict"),
        sa.PrimaryKeyConstraint("sequence", name="pk_report_verdicts"),
    )


def _texts(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=False) for name in names]


def _counts(*names: str) -> list[sa.Column[int]]:
    return [sa.Column(name, sa.BigInteger, nullable=False) for name in names]
