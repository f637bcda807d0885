"""Every verdict ever given, approvals that await their file, and closures that an attack may bring back."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

import msgspec
import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_NOTES = """SELECT sequence, entries.time, content FROM activity JOIN entries USING (sequence)
WHERE subject = 'note:verdicts' ORDER BY sequence"""
_LATEST = "SELECT sequence, state, reviewer, time, comment, approval FROM reviews WHERE reviewer IS NOT NULL"
_FOLLOWED_PERMITS = """SELECT time, kind, content FROM bodies JOIN entries USING (sequence)
WHERE outcome = 'permit' AND sequence <= (SELECT max(sequence) FROM progress WHERE name = 'queue')"""
_UNREADABLE = (msgspec.DecodeError, TypeError, UnicodeError)  # Verification will name it.


class _Verdict(msgspec.Struct):
    verdict: str
    reviewer: str
    sequences: list[int]
    approval: str | None


class _Note(msgspec.Struct):
    content: _Verdict


class _Scope(msgspec.Struct):
    case: str = ""


class _Approval(msgspec.Struct):
    scope: _Scope


class _Decision(msgspec.Struct):
    approval: _Approval | None = None


class _Body(msgspec.Struct):
    decision: _Decision


def upgrade() -> None:
    verdicts = op.create_table(
        "verdicts",
        sa.Column("sequence", sa.BigInteger, autoincrement=False),
        sa.Column("note", sa.BigInteger, autoincrement=False),
        sa.Column("verdict", sa.Text, nullable=False),
        sa.Column("reviewer", sa.Text, nullable=False),
        sa.Column("time", sa.Text, nullable=False),
        sa.Column("comment", sa.Text),
        sa.Column("approvals", sa.Text, nullable=False),
        sa.Column("needed", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("sequence", "note", name="pk_verdicts"),
        sa.ForeignKeyConstraint(["sequence"], ["entries.sequence"], name="fk_verdicts_sequence"),
    )
    op.create_index("ix_verdicts_note", "verdicts", ["note"])
    op.create_table(
        "unissued_approvals",
        sa.Column("id", sa.Text),
        sa.Column("token", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_unissued_approvals"),
    )
    op.create_table(
        "closures",
        sa.Column("name", sa.Text),
        sa.Column("minute", sa.BigInteger, autoincrement=False),
        sa.Column("sequence", sa.BigInteger, autoincrement=False),
        sa.PrimaryKeyConstraint("name", "minute", "sequence", name="pk_closures"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "recalls",
        sa.Column("name", sa.Text),
        sa.Column("note", sa.BigInteger, autoincrement=False),
        sa.Column("since", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("name", "note", name="pk_recalls"),
    )
    op.bulk_insert(verdicts, list(_verdicts()))
    tallies = sa.table("tallies", *map(sa.column, ("day", "kind", "name", "count")))
    op.bulk_insert(tallies, _approved_permits())
    if op.get_bind().dialect.name == "postgresql":
        # The planner's statistics would keep samples of comments after they were erased.
        op.execute("ALTER TABLE verdicts ALTER comment SET STATISTICS 0")


def _verdicts() -> Iterator[dict[str, object]]:
    """The chain still names those whose verdicts were overwritten. Only the last one's comment survives."""
    noted = defaultdict[int, list[tuple[int, str, _Verdict]]](list)
    for note, time, content in op.get_bind().exec_driver_sql(_NOTES).all():
        with suppress(*_UNREADABLE):
            said = msgspec.json.decode(content, type=_Note).content
            for sequence in set(said.sequences):
                noted[sequence].append((note, time, said))
    for sequence, state, reviewer, last, comment, approval in op.get_bind().exec_driver_sql(_LATEST).all():
        notes = noted.get(sequence) or [(sequence, last, _Verdict(state, reviewer, [], approval))]
        for note, time, said in notes:
            is_last = note == notes[-1][0]
            yield {
                "sequence": sequence,
                "note": note,
                "verdict": said.verdict,
                "reviewer": said.reviewer,
                "time": last if is_last else time,
                "comment": comment if is_last else None,
                "approvals": said.approval or "",
                "needed": 1 if said.approval else 0,
            }


def _approved_permits() -> list[dict[str, object]]:
    counts = Counter[tuple[str, str, str]]()
    permits = sa.text(_FOLLOWED_PERMITS).execution_options(yield_per=100)
    for time, kind, content in op.get_bind().execute(permits):
        with suppress(*_UNREADABLE):
            if approval := msgspec.json.decode(content, type=_Body).decision.approval:
                counts[time[:10], kind, "released" if approval.scope.case else "covered"] += 1
    return [{"day": day, "kind": kind, "name": name, "count": n} for (day, kind, name), n in counts.items()]
