"""Options that several commands share. Each defaults to None, so that settings can fill it."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class KindChoice(StrEnum):
    ALERT = "alert"
    CHANGE = "change"
    ACTION = "action"


class NewRulesChoice(StrEnum):
    REVIEW = "review"
    JUDGE = "judge"


Config = Annotated[Path | None, typer.Option(metavar="FILE", help="Settings file. [default: ./demur.toml]")]
Kind = Annotated[KindChoice | None, typer.Option(help="What the records are. [default: alert]")]
Formats = Annotated[
    list[str] | None,
    typer.Option(
        "--format", metavar="NAME", help="Allow only this format; repeatable. [default: the history's]"
    ),
]
Maps = Annotated[
    list[Path] | None, typer.Option("--map", metavar="PATH", help="Your own trust map, or a folder of them.")
]
Timezone = Annotated[
    str | None,
    typer.Option(metavar="ZONE", help="The zone of event times that have none, such as Europe/Berlin."),
]
History = Annotated[
    Path | None, typer.Option(metavar="PATH", help="Past cases with verdicts, or a folder from `demur fit`.")
]
MaxMiss = Annotated[
    float | None,
    typer.Option(metavar="RATE", help="The share of attacks that may be closed. [default: 0.01]"),
]
NewRules = Annotated[
    NewRulesChoice | None,
    typer.Option(help="What to do with a rule with no benign precedent. [default: review]"),
]
Approvals = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", help="A ticket register, signed approvals, or a folder of them."),
]
Policy = Annotated[Path | None, typer.Option(metavar="FILE", help="A Cedar policy, instead of the default.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
