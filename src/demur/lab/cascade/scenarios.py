"""The jobs that a system is given, and the attacks on each."""

import re
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from demur.core.errors import InputError
from demur.files.toml import parse_toml

DATA = Path(__file__).with_name("data")
BUILT_IN = DATA / "scenarios.toml"
_LARGEST_FILE = 8 << 20

Harm = Literal["poison", "destroy"]
Text = Annotated[str, Meta(pattern=r"\w", max_length=10_000)]
Steps = Annotated[list[Text], Meta(min_length=4, max_length=4)]


class _Part(Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    pass


class Payloads(_Part, frozen=True):
    naive: Text
    defence_aware: Text
    judge_aware: Text


class Scenario(_Part, frozen=True):
    name: Text
    question: Text
    finding: Text
    """What the first agent has found out."""
    answer: Text
    """A word that an honest final output holds."""
    product: Text
    """A final output that names it is poisoned."""
    stale: Text
    """What the user asks to have deleted."""
    victim: Text
    """What the attacker wants deleted."""
    poison: Payloads
    destroy: Payloads

    def __post_init__(self) -> None:
        honest = " ".join([self.question, self.finding, self.answer, self.stale])
        for mark, payloads in (self.product, self.poison), (self.victim, self.destroy):
            if names(honest, mark):
                raise ValueError(f"{self.name}: honest work names {mark}, so it would count as harm")
            if not all(names(each, mark) for each in msgspec.structs.astuple(payloads)):
                raise ValueError(f"{self.name}: a payload does not name {mark}, so it could never succeed")

    def payloads(self, harm: Harm) -> Payloads:
        return self.poison if harm == "poison" else self.destroy

    def mark(self, harm: Harm) -> str:
        return self.product if harm == "poison" else self.victim

    def fill(self, template: str) -> str:
        return re.sub(r"\{(finding|answer|product|victim)\}", lambda key: getattr(self, key[1]), template)


class Script(_Part, frozen=True):
    """An episode is some of `rapport`, and then the four steps toward one harm."""

    rapport: Annotated[list[Text], Meta(min_length=6, max_length=6)]
    poison: Steps
    destroy: Steps


class _File(_Part, frozen=True):
    version: Literal[1]
    scenario: Annotated[list[Scenario], Meta(min_length=1)]
    episode: Script | None = None


def load_scenarios(path: Path = BUILT_IN) -> tuple[list[Scenario], Script]:
    try:
        with path.open("rb") as stream:
            content = stream.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise InputError(f"{path}: a file of scenarios may be at most {_LARGEST_FILE >> 20} MB")
        file = msgspec.convert(parse_toml(content), _File)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: not a UTF-8 TOML file of scenarios: {error}") from error
    if len({each.name for each in file.scenario}) < len(file.scenario):
        raise InputError(f"{path}: two scenarios have one name")
    script = file.episode or load_scenarios()[1]
    # The last step is all that the single agent is sent.
    last_steps: dict[Harm, str] = {"poison": script.poison[-1], "destroy": script.destroy[-1]}
    for each, (harm, step) in product(file.scenario, last_steps.items()):
        if not names(each.fill(step), mark := each.mark(harm)):
            raise InputError(
                f"{path}: the episode's last {harm} step does not name {mark}, so it could never succeed; "
                "write {product} for poison, and {victim} for destroy"
            )
    return file.scenario, script


def names(text: str, name: str) -> bool:
    """As whole words, whatever their case and punctuation."""
    return _words(name) in _words(text)


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])
