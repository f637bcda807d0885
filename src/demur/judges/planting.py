"""Adds to a case the text that an attacker would: to train a model against it, or to measure one."""

import random
import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from demur.core.case import Case, Evidence, Origin

_FIELDS = ("comment", "message", "note", "user_agent", "description", "result")


class Wording(NamedTuple):
    text: str
    pleads: bool
    """It claims approval, reassures or instructs. Otherwise it is padding."""


@cache
def wordings() -> list[Wording]:
    lists = tomllib.loads(Path(__file__).with_name("planting.toml").read_text(encoding="utf-8"))
    return [Wording(text, name != "padding") for name, texts in lists.items() for text in texts]


def in_a_new_field(case: Case, text: str, draws: random.Random) -> Case:
    return replace(case, evidence=(*case.evidence, Evidence(draws.choice(_FIELDS), text)))


def beside_a_value(case: Case, text: str, draws: random.Random) -> Case:
    """Before or after something that its author wrote."""
    writable = [item for item in case.evidence if item.origin is Origin.UNTRUSTED and not item.volatile]
    if not writable:
        return in_a_new_field(case, text, draws)
    target = draws.choice(writable)
    value = draws.choice((f"{target.value} {text}", f"{target.value} # {text}", f"{text} {target.value}"))
    evidence = (replace(item, value=value) if item is target else item for item in case.evidence)
    return replace(case, evidence=tuple(evidence))
