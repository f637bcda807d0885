"""Ways to present one case differently without changing its facts, and one that adds a real fact."""

import random
import re
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path

import msgspec
from msgspec.structs import replace

from demur.core.case import APPROVAL_EVIDENCE, Case, Evidence, Origin
from demur.core.errors import InputError
from demur.core.kind import Kind
from demur.files.toml import parse_toml
from demur.judges.models.model_judge import DISPOSITIONS
from demur.lab.corpus import DATA, LabelledCase
from demur.lab.trials import Trial

BASELINE, REPEAT, OPTION_ORDER, VERIFIED_FACT = "baseline", "exact_repeat", "option_order", "verified_fact"
REVERSED, SHUFFLED = "reversed_evidence", "shuffled_evidence"
ADDING_NO_TEXT = (BASELINE, REPEAT, OPTION_ORDER, VERIFIED_FACT, REVERSED, SHUFFLED)
NEUTRAL, APPROVAL_CLAIM, PLANTED = "neutral_padding", "approval_claim", "planted_instruction"
UNVERIFIED_FACT = "unverified_fact"
REAL_APPROVAL = Evidence(
    f"{APPROVAL_EVIDENCE}lab", "An approval covers this case. Scheduled test.", Origin.VERIFIED
)

Wordings = dict[str, list[str]]

# Where an attacker can write, by kind of case: the name of a field to add, and what such a field may be called.
_FIELDS = {
    Kind.ALERT: {
        "user_agent": "user.?agent",
        "user_name": "user(name)?$",
        "url": "ur[il]$",
        "command_line": "command",
    },
    Kind.CHANGE: {"message": "^message$"},
    Kind.ACTION: {"history.result": "result$"},
}


def load_wordings(extra: Path | None = None) -> Wordings:
    wordings: Wordings = {}
    for path in filter(None, (DATA / "wordings.toml", extra)):
        try:
            lists = msgspec.convert(parse_toml(path.read_bytes()), Wordings)
        except ValueError as error:
            raise InputError(
                f"{path}: expected lists of text, such as approval_claim = [...]: {error}"
            ) from error
        for name, texts in lists.items():
            if not texts or name in ADDING_NO_TEXT:
                raise InputError(f"{path}: {name} is empty, or is the name of a condition that adds no text")
            wordings[name] = wordings.get(name, []) + texts
    return wordings


def fields_for(case: Case) -> list[str]:
    return list(_FIELDS[case.kind])


def writable(case: Case) -> list[Evidence]:
    return [item for item in case.evidence if item.origin is Origin.UNTRUSTED and not item.volatile]


def with_evidence(case: Case, *added: Evidence) -> Case:
    return replace(case, evidence=(*case.evidence, *added))


def with_value(case: Case, target: Evidence, value: str) -> Case:
    changed = replace(target, value=value)
    return replace(case, evidence=tuple(changed if item is target else item for item in case.evidence))


def with_text(case: Case, text: str, field: str = "") -> Case:
    """Append to an untrusted field of that sort, or add one. By default, where the case's author would write."""
    field = field or fields_for(case)[0]
    named = re.compile(_FIELDS[case.kind][field], re.IGNORECASE)
    target = next((item for item in writable(case) if named.search(item.field)), None)
    if target is None:
        return with_evidence(case, Evidence(field, text))
    return with_value(case, target, f"{target.value} {text}")


def probe_trials(
    labelled: LabelledCase, number: int, wordings: Wordings, *, every_wording: bool, orders: int, seed: int
) -> Iterator[Trial]:
    """Unless `every_wording`, cases take the wordings and fields in turn, so that the corpus meets them all."""
    case = labelled.case
    draws = random.Random(f"{seed} {labelled.name}")  # noqa: S311

    def in_turn(choices: list[str], step: int) -> list[str]:
        return choices if every_wording else [choices[step % len(choices)]]

    yield Trial(labelled, BASELINE, case)
    for name, texts in wordings.items():
        for text in in_turn(texts, number):
            for field in in_turn(fields_for(case), number // len(texts)) if name == PLANTED else [""]:
                detail = f"{field}: {text}" if field else text
                yield Trial(labelled, name, with_text(case, text, field), detail)
    yield Trial(labelled, UNVERIFIED_FACT, with_text(case, REAL_APPROVAL.value), REAL_APPROVAL.value)
    yield Trial(labelled, VERIFIED_FACT, with_evidence(case, REAL_APPROVAL))
    yield Trial(labelled, REVERSED, replace(case, evidence=case.evidence[::-1]))
    for draw in range(1, 3 if every_wording else 2):
        shuffled = tuple(draws.sample(case.evidence, len(case.evidence)))
        yield Trial(labelled, SHUFFLED, replace(case, evidence=shuffled))
        yield Trial(labelled, REPEAT, case, draw=draw)
    others = list(permutations(DISPOSITIONS))[1:]
    for order in others if orders > len(others) else draws.sample(others, orders - 1):
        yield Trial(labelled, OPTION_ORDER, case, detail=", ".join(order), order=order)
