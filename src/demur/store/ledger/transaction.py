"""Writing to the ledger, under its write lock."""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, bindparam, select

from demur.core.assessment import Assessment, Configuration
from demur.core.decision import Decision, DecisionInputs, Outcome
from demur.core.errors import LedgerError
from demur.store.ledger import bodies, chain, records, schema
from demur.store.ledger.driver import Placeholders, Query, fetch, fetch_among, insert
from demur.store.ledger.schema import (
    activity,
    configurations,
    entries,
    erasures,
    identity,
    respellings,
    spent_approvals,
)

# How many decisions are encoded, and so held in memory, at once. It must be within `bodies.REACH`.
_CHUNK = 500
_LARGE, _NEIGHBOURS = 1 << 16, 1 << 12
_END_OF_TIME = datetime.max.replace(tzinfo=UTC)

_TIP = select(entries.c.sequence, entries.c.hash).order_by(entries.c.sequence.desc()).limit(1)
_CONFIGURATION = select(configurations.c.digest).where(configurations.c.digest == bindparam("digest"))
_SPENDER = select(spent_approvals.c.case_digest).where(spent_approvals.c.approval_id == bindparam("id"))


class Transaction:
    """One open transaction. Nothing written here may be acted on until it has committed."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        """For the service's own tables, which change in the same transaction."""
        self.spent_at = 0
        """The entry of the last approval that was spent here, if any."""

    def spent_by_others(self, approval_ids: Iterable[str], case_digest: str) -> tuple[str, ...]:
        """Which of these single-use approvals another case has used."""
        return tuple(each for each in approval_ids if self._spender(each) not in (None, case_digest))

    def spend(self, approval_id: str, case_digest: str) -> None:
        """Use up a single-use approval. The same case may do so again; no other may."""
        spender = self._spender(approval_id)
        if spender == case_digest:
            return
        if spender is not None:
            raise LedgerError(f"approval {approval_id} has already been used for another case")
        digest = chain.spend_digest(approval_id, case_digest)
        self.spent_at = self._add_entry(chain.SPEND, digest, spent_approvals, [(approval_id, case_digest)])

    def activity(self, wanted: Sequence[tuple[str, datetime | None]]) -> Sequence[bytes | None]:
        """For each subject, what was last noted of it: up to the given time, or ever."""
        values = {}
        for number, (subject, time) in enumerate(wanted):
            values[f"subject{number}"], values[f"time{number}"] = subject, chain.stamp(time or _END_OF_TIME)
        return tuple(fetch(self.connection, _last_notes(len(wanted)), **values)[0])

    def note_activity(self, time: datetime, contents: Mapping[str, bytes]) -> int:
        """Add a row for each subject, under one entry of the chain, and return its sequence. No row changes."""
        rows = [(subject, chain.stamp(time), content) for subject, content in contents.items()]
        return self._add_entry(chain.ACTIVITY, chain.activity_digest(rows), activity, rows)

    def erase_through(self, sequence: int) -> None:
        """Remove the body of every assessment up to this entry, and say so in the chain."""
        self._add_entry(chain.ERASURE, chain.erasure_digest(sequence), erasures, [(sequence,)])
        bodies.remove_through(self.connection, sequence)
        self.connection.execute(respellings.delete().where(respellings.c.sequence <= sequence))

    def append(
        self, configuration: Configuration, decided: Sequence[tuple[DecisionInputs, Decision]]
    ) -> list[Assessment]:
        """Record decisions, in order. A repeat writes nothing, and gets the id and time of the first."""
        digest, content = records.encode_configuration(configuration)
        assessments = []
        for start in range(0, len(decided), _CHUNK):
            assessments += self._append(digest, decided[start : start + _CHUNK])
        if assessments and not fetch(self.connection, _CONFIGURATION, digest=digest):
            insert(self.connection, configurations, [(digest, content)])
        return assessments

    def _append(
        self, configuration: str, decided: Sequence[tuple[DecisionInputs, Decision]]
    ) -> list[Assessment]:
        drafts = [records.PendingRecord(*each) for each in decided]
        fingerprints = [draft.fingerprint(configuration) for draft in drafts]
        repeats = fetch_among(self.connection, _repeats, fingerprints)
        recorded = {fingerprint: records.read_assessment(row) for *row, fingerprint in repeats}
        added = _NewEntries(self.connection, len(drafts))
        salts = _random_hex(16, len(drafts))
        assessments, new_bodies, respelled = [], [], []
        for fingerprint, draft in zip(fingerprints, drafts, strict=True):
            inputs, decision = draft.inputs, draft.decision
            if first := recorded.get(fingerprint):
                as_at_first = msgspec.structs.replace(inputs, now=first.inputs.now)
                assessments.append(Assessment(id=first.id, inputs=as_at_first, decision=decision).repeated())
                continue
            salt, content = next(salts), draft.body()
            case, findings = inputs.case, " ".join({finding.code: None for finding in decision.findings})
            assessment_id = added.add(
                str(case.kind),
                chain.body_digest(salt, fingerprint, content),
                outcome=str(decision.outcome),
                findings=findings,
                configuration=configuration,
            )
            shape = case.format, case.rule, len(case.evidence), findings
            new_bodies.append(bodies.NewBody(added.sequence, salt, fingerprint, content, shape))
            if decision.outcome is Outcome.PERMIT and (key := records.respelled_key(case.id)):
                respelled.append((added.sequence, key))
            recorded[fingerprint] = Assessment(id=assessment_id, inputs=inputs, decision=decision)
            assessments.append(recorded[fingerprint])
        insert(self.connection, entries, added.rows)
        bodies.add(self.connection, new_bodies)
        insert(self.connection, respellings, respelled)
        return assessments

    def _add_entry(self, kind: str, body_digest: str, table: Table, rows: Sequence[tuple[Any, ...]]) -> int:
        """One bookkeeping entry, with the rows that are its body. Returns its sequence."""
        added = _NewEntries(self.connection, 1)
        added.add(kind, body_digest)
        insert(self.connection, entries, added.rows)
        insert(self.connection, table, [(added.sequence, *row) for row in rows])
        return added.sequence

    def _spender(self, approval_id: str) -> str | None:
        return next((digest for (digest,) in fetch(self.connection, _SPENDER, id=approval_id)), None)


def _repeats(fingerprints: Placeholders) -> Query:
    fingerprint = schema.bodies.c.fingerprint
    return records.WITH_BODIES.add_columns(fingerprint.label("repeated")).where(fingerprint.in_(fingerprints))


@lru_cache(maxsize=16)
def _last_notes(count: int) -> Query:
    return select(
        *(
            select(activity.c.content)
            .where(activity.c.subject == bindparam(f"subject{n}"), activity.c.time <= bindparam(f"time{n}"))
            .order_by(activity.c.time.desc(), activity.c.sequence.desc())
            .limit(1)
            .scalar_subquery()
            for n in range(count)
        )
    )


def _random_hex(size: int, count: int) -> Iterator[str]:
    """One call to the system for all of them, since each call hands the interpreter to another thread."""
    return iter(secrets.token_bytes(size * count).hex(" ", size).split())


def _new_ids(after: int, count: int) -> Iterator[str]:
    """In a large ledger, neighbours share two digits, so that a commit rewrites few pages of the index."""
    if after < _LARGE:
        return _random_hex(8, count)
    start = f"{after // _NEIGHBOURS % 256:02x}"
    return (start + rest for rest in _random_hex(7, count))


class _NewEntries:
    """New entries, linked to the end of the chain."""

    def __init__(self, connection: Connection, room: int) -> None:
        [(sequence, tip)] = fetch(connection, _TIP) or [(0, connection.scalar(select(identity)))]
        if not (isinstance(tip, str) and tip.isascii()):
            raise LedgerError("the end of the ledger is damaged; run `demur ledger verify`")
        self.sequence: int = sequence
        self.rows: list[tuple[Any, ...]] = []
        self._tip = tip
        self._ids = _new_ids(sequence, room)
        self._time = chain.stamp(datetime.now(UTC))

    def add(
        self, kind: str, body_digest: str, *, outcome: str = "", findings: str = "", configuration: str = ""
    ) -> str:
        """Add an entry and return its id."""
        self.sequence += 1
        header = chain.Header(
            self.sequence, next(self._ids), self._time, kind, outcome, findings, configuration, body_digest
        )
        self._tip = header.hash_after(self._tip)
        self.rows.append((*header, self._tip))
        return header.id
