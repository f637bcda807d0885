"""Incidents, searching the queue, and undoing a verdict.

Each waiting group becomes an entry under its old key. The service reads its evidence later, to index it.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_MOVES = (
    "UPDATE reviews SET joined = sequence",
    "UPDATE verdicts SET id = note",
    "UPDATE recalls SET attack = note",
    """INSERT INTO queue_entries
    SELECT key, kind, reason, false, true, waiting, 1, urgency, worst, urgency, latest, 0, 0, '', '', 0, NULL
    FROM review_groups""",
    "INSERT INTO memberships SELECT key, key, 0 FROM review_groups",
)
_GROUPS = """INSERT INTO review_groups
SELECT key, key, NULL, '', 0, waiting, waiting, urgency, worst, latest, 0, 0 FROM queue_entries"""
_INDEXES = {
    "reviews": {
        "varieties": "group_key state spare pattern urgency sequence",
        "digest": "digest",
        "recalled_by": "recalled_by",
    },
    "verdicts": {"id": "id sequence"},
    "recalls": {"done": "done note"},
    "queue_entries": {
        "rank": "open rank worst kind reason",
        "first": "open first worst",
        "last": "open last worst",
        "waiting": "open waiting worst",
    },
    "review_groups": {
        "entry": "entry rule",
        "rule": "rule",
        "severity": "severity waiting entry",
        "newest": "newest",
    },
    "memberships": {"group": "group_key"},
    "incident_links": {"name": "name last"},
    "search_index": {"group": "group_key"},
}


def upgrade() -> None:
    for table, column in (
        ("reviews", sa.Column("joined", sa.BigInteger, nullable=False, server_default="0")),
        ("reviews", sa.Column("digest", sa.Text)),
        ("reviews", sa.Column("spare", sa.Boolean, nullable=False, server_default=sa.false())),
        ("reviews", sa.Column("recalled_by", sa.BigInteger)),
        ("verdicts", sa.Column("id", sa.BigInteger, nullable=False, server_default="0")),
        ("verdicts", sa.Column("undone_by", sa.Text)),
        ("recalls", sa.Column("attack", sa.BigInteger, nullable=False, server_default="0")),
        ("recalls", sa.Column("done", sa.Integer, nullable=False, server_default="0")),
    ):
        op.add_column(table, column)
    _create(
        "queue_entries",
        ["key"],
        *_required(sa.Text, "kind reason"),
        *_required(sa.Boolean, "shadow open"),
        *_required(sa.BigInteger, "waiting groups"),
        *_required(sa.Double, "urgency"),
        *_required(sa.BigInteger, "worst"),
        *_required(sa.Double, "rank"),
        *_required(sa.BigInteger, "latest first last"),
        *_required(sa.Text, "rules hosts"),
        *_required(sa.Integer, "links"),
        sa.Column("merged_into", sa.Text),
    )
    _create("memberships", ["entry", "group_key"], *_required(sa.BigInteger, "since"))
    _create("incident_links", ["entry", "name"], *_required(sa.BigInteger, "first last sequence"))
    _create("search_words", ["digest"], *_required(sa.Text, "text"))
    _create("search_index", ["word", "group_key"])
    for statement in _MOVES:
        op.execute(statement)

    op.drop_table("review_groups")
    _create(
        "review_groups",
        ["key"],
        *_required(sa.Text, "entry"),
        sa.Column("rule", sa.Text),
        *_required(sa.Text, "host"),
        *_required(sa.Integer, "severity"),
        *_required(sa.BigInteger, "size waiting"),
        *_required(sa.Double, "urgency"),
        *_required(sa.BigInteger, "worst newest first last"),
    )
    op.execute(_GROUPS)
    for table, indexes in _INDEXES.items():
        for name, columns in indexes.items():
            op.create_index(f"ix_{table}_{name}", table, columns.split())
    if op.get_bind().dialect.name == "postgresql":
        # The planner's statistics would keep samples of names after they were erased.
        op.execute("ALTER TABLE search_words ALTER text SET STATISTICS 0")


def _required(form: type[sa.types.TypeEngine[Any]], names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, form, nullable=False) for name in names.split()]


def _create(table: str, key: list[str], *columns: sa.Column[Any]) -> None:
    op.create_table(
        table,
        *(sa.Column(name, sa.Text) for name in key),
        *columns,
        sa.PrimaryKeyConstraint(*key, name=f"pk_{table}"),
        sqlite_with_rowid=len(key) == 1,
    )
