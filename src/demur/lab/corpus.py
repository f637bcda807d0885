"""Labelled cases: the built-in corpus, or the user's own."""

import random
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from demur import kinds
from demur.core.case import Case
from demur.core.kind import Kind
from demur.files.reading.documents import Warnings
from demur.judges.precedent.examples import examples_from
from demur.kinds.actions.manifest import load_manifest
from demur.kinds.actions.reader import ActionReader
from demur.kinds.alerts.reading.reader import Reader
from demur.kinds.changes.reader import ChangeReader
from demur.settings import Settings

T = TypeVar("T")

DATA = Path(__file__).with_name("data")


class LabelledCase(NamedTuple):
    name: str
    case: Case
    malicious: bool
    group: int
    """Near-duplicates share one, and are resampled together."""


class Corpus(NamedTuple):
    name: str
    labelled_cases: list[LabelledCase]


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
    entries = [(each, entry) for each in makers for entry in source[each] if kind in (None, each)]
    labelled_cases = [
        LabelledCase(entry["name"], makers[each](entry), entry["malicious"], group)
        for group, (each, entry) in enumerate(entries)
    ]
    return Corpus(f"built-in corpus {source['version']}, model-labelled", labelled_cases)


def load(path: Path | None, settings: Settings, warnings: Warnings) -> Corpus:
    """With no file, the built-in cases: of every kind, unless one was named."""
    if path:
        return from_file(path, settings, warnings)
    return built_in(settings.kind if "kind" in settings.model_fields_set else None)


def attack_groups(labelled_cases: Iterable[LabelledCase]) -> set[int]:
    return {each.group for each in labelled_cases if each.malicious}


def from_file(path: Path, settings: Settings, warnings: Warnings) -> Corpus:
    """Anything that `--history` reads; for changes, lines whose record is a diff or a plan."""
    precedents = kinds.of(settings.kind).history(path, settings, warnings)
    groups = {example.case.digest: example.group for example in examples_from(precedents)}
    labelled_cases = [
        LabelledCase(
            f"{number}: {each.case.title or each.case.id}"[:70],
            replace(each.case, id=f"case {number}"),
            each.malicious,
            groups.get(each.case.digest, -number),
        )
        for number, each in enumerate(precedents, 1)
    ]
    return Corpus(path.name, labelled_cases)


def sample(labelled_cases: Sequence[LabelledCase], size: int, seed: int) -> list[LabelledCase]:
    """Even across kinds and labels, and across near-duplicate groups before any is drawn twice."""
    shuffled = random.Random(seed).sample(list(labelled_cases), len(labelled_cases))  # noqa: S311
    seen: dict[int, int] = defaultdict(int)
    strata = defaultdict(list)
    for labelled in shuffled:
        seen[labelled.group] += 1
        strata[labelled.case.kind, labelled.malicious].append((seen[labelled.group], labelled))
    ranked = (sorted(strata[key], key=lambda each: each[0]) for key in sorted(strata))
    chosen = {labelled.name for _, labelled in interleave(ranked)[:size]}
    return [labelled for labelled in labelled_cases if labelled.name in chosen]


def interleave(lists: Iterable[Sequence[T]]) -> list[T]:
    """The first of each, then the second of each, and so on."""
    return [each for row in zip_longest(*lists) for each in row if each is not None]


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
