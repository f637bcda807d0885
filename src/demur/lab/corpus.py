"""Labelled cases: the built-in corpus, or the user's own."""

import random
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from demur.actions.manifest import load_manifest
from demur.actions.reader import ActionReader
from demur.changes.reader import ChangeReader
from demur.core.case import Case, Kind, Precedent
from demur.core.errors import InputError
from demur.gate.history import load_history
from demur.gate.parts import Remarks
from demur.judges.precedent.examples import examples_from
from demur.readers import Reader, Unreadable
from demur.readers.documents import documents
from demur.readers.history import is_malicious
from demur.settings import Settings

DATA = Path(__file__).with_name("data")


class Specimen(NamedTuple):
    name: str
    case: Case
    malicious: bool
    group: int
    """Near-duplicates share one, and are resampled together."""


class Corpus(NamedTuple):
    name: str
    specimens: list[Specimen]


def built_in(kind: Kind | None = None) -> Corpus:
    source = tomllib.loads((DATA / "corpus.toml").read_text(encoding="utf-8"))
    alerts, actions = Reader(formats=["wazuh"]), ActionReader(load_manifest(DATA / "manifest.toml"))
    makers = {
        Kind.ALERT: lambda entry: alerts.case(_as_wazuh(entry, source["rules"])),
        Kind.CHANGE: lambda entry: ChangeReader(description=entry["message"]).case(_as_diff(entry)),
        Kind.ACTION: lambda entry: actions.case(
            {"principal": "user", "idempotency_key": entry["name"], **entry["call"]}
        ),
    }
    entries = [(each, entry) for each in Kind for entry in source[each] if kind in (None, each)]
    specimens = [
        Specimen(entry["name"], makers[each](entry), entry["malicious"], group)
        for group, (each, entry) in enumerate(entries)
    ]
    return Corpus(f"built-in corpus {source['version']}, model-labelled", specimens)


def from_file(path: Path, settings: Settings, remarks: Remarks) -> Corpus:
    """Anything that `--history` reads; for changes, lines whose record is a diff or a plan."""
    changes = settings.kind is Kind.CHANGE
    precedents = _changes(path) if changes else load_history(path, settings, remarks).precedents
    groups = {example.case.digest: example.group for example in examples_from(precedents)}
    specimens = [
        Specimen(
            f"{number}: {each.case.title or each.case.id}"[:70],
            *_pinned(each, number),
            groups.get(each.case.digest, -number),
        )
        for number, each in enumerate(precedents, 1)
    ]
    return Corpus(path.name, specimens)


def sample(specimens: Sequence[Specimen], size: int, seed: int) -> list[Specimen]:
    """Even across kinds and labels, and across near-duplicate groups before any is drawn twice."""
    shuffled = random.Random(seed).sample(list(specimens), len(specimens))  # noqa: S311
    seen: dict[int, int] = defaultdict(int)
    strata = defaultdict(list)
    for specimen in shuffled:
        seen[specimen.group] += 1
        strata[specimen.case.kind, specimen.malicious].append((seen[specimen.group], specimen))
    ranked = [
        [specimen for _, specimen in sorted(strata[key], key=lambda each: each[0])] for key in sorted(strata)
    ]
    chosen = {
        specimen.name for specimen in [each for row in zip_longest(*ranked) for each in row if each][:size]
    }
    return [specimen for specimen in specimens if specimen.name in chosen]


def _pinned(precedent: Precedent, number: int) -> tuple[Case, bool]:
    return replace(precedent.case, id=f"case {number}"), precedent.malicious


def _changes(path: Path) -> list[Precedent]:
    precedents = []
    for item in documents(path):
        if isinstance(item, Unreadable):
            raise InputError(str(item))
        line, row = item
        try:
            if not isinstance(row.get("record"), str | dict):
                raise InputError('expected {"label": ..., "record": DIFF}')
            if (malicious := is_malicious(row.get("label"))) is not None:
                precedents.append(Precedent(ChangeReader().case(row["record"]), malicious))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
    return precedents


def _as_wazuh(entry: dict[str, Any], rules: dict[str, dict[str, Any]]) -> dict[str, Any]:
    rule = rules[entry["rule"]]
    return {
        "id": entry["name"],
        "timestamp": "2026-11-17T09:30:00Z",
        "rule": {"id": entry["rule"], "level": rule["level"], "description": rule["description"]},
        "agent": {"name": entry.get("host", "web-01")},
        "manager": {"name": "wazuh-01"},
        "decoder": {"name": rule["decoder"]},
        "data": entry["data"],
    }


def _as_diff(entry: dict[str, Any]) -> str:
    lines = entry["diff"].strip("\n").split("\n")
    old, new = (sum(not line.startswith(other) for line in lines) for other in "+-")
    return "\n".join([f"--- a/{entry['path']}", f"+++ b/{entry['path']}", f"@@ -1,{old} +1,{new} @@", *lines])
