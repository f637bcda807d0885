"""Options that several commands share. Each defaults to None, so that settings can fill it."""

from collections.abc import Callable, Mapping
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, cast

import typer

from demur.core import kind

if TYPE_CHECKING:
    from demur.settings import Settings


T = TypeVar("T")
Command = TypeVar("Command", bound=Callable[..., None])

_BY_NAME = Parameter.KEYWORD_ONLY
READING = ("formats", "maps", "timezone", "dates")
HISTORY = ("history", "verdicts", "max_miss", "new_rules")
MODELS = (
    *("generative", "decision", "protocol", "exhaustive", "robustness"),
    *("qualify_on", "mask_secrets", "timeout"),
)
CAPS = ("max_calls", "max_cost")
LISTS = ("assets", "indicators")
GATE = ("kind", *HISTORY, *MODELS, *CAPS, "approvals", "policy", *LISTS, "manifest", *READING, "shadow")
SIEM = ("siem", "siem_ca")


def for_settings(*names: str) -> Callable[[Command], Command]:
    """Gives a command `--config` and the option for each of these settings. It reads them with `settings_from`."""

    def add(command: Command) -> Command:
        @wraps(command)
        def with_options(**arguments: Any) -> None:
            command(**{name: value for name, value in arguments.items() if name not in added})

        # Each option below is named after its setting: `max_miss` is `MaxMiss`.
        added = {name: globals()[name.title().replace("_", "")] for name in (*names, "config")}
        shared = [Parameter(name, _BY_NAME, default=None, annotation=added[name]) for name in added]
        own = [each.replace(kind=_BY_NAME) for each in signature(command).parameters.values()]
        required_first = sorted([*shared, *own], key=lambda each: each.default is not each.empty)
        vars(with_options)["__signature__"] = Signature(required_first)
        with_options.__annotations__ = command.__annotations__ | added
        return cast(Command, with_options)

    return add


def fill(plan: type[T], arguments: Mapping[str, Any], **others: Any) -> T:
    """A dataclass, from those of a command's arguments that are named after its fields."""
    return plan(
        **{name: arguments[name] for name in signature(plan).parameters if name in arguments} | others
    )


def settings_from(context: typer.Context) -> "Settings":
    """Every option named after a setting overrides it, if it was given."""
    from demur.settings import load_settings

    return load_settings(**given(context))


def given(context: typer.Context) -> dict[str, Any]:
    from demur.settings import Settings

    return {
        name: value
        for name, value in context.params.items()
        if name in Settings.model_fields and value not in ((), [])
    }


Config = Annotated[Path | None, typer.Option(metavar="FILE", help="Settings file. [default: ./demur.toml]")]
Kind = Annotated[kind.Kind | None, typer.Option(help="What the records are. [default: alert]")]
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
Verdicts = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Verdicts for the history, by alert or incident id.")
]
MaxMiss = Annotated[
    float | None,
    typer.Option(
        metavar="RATE",
        help="Also hold whatever is needed to miss at most this share of attacks like the history's.",
    ),
]
NewRules = Annotated[
    Literal["review", "judge"] | None,
    typer.Option(help="What to do with a rule with no benign precedent. [default: review]"),
]
Approvals = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", help="A ticket register, signed approvals, or a folder of them."),
]
Policy = Annotated[Path | None, typer.Option(metavar="FILE", help="A Cedar policy, instead of the default.")]
Assets = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="Your inventory. No judge closes an alert on a critical asset."),
]
Indicators = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="Known-bad addresses, names and hashes. No judge closes a match."),
]
Siem = Annotated[
    str | None,
    typer.Option(
        metavar="PRODUCT:ADDRESS",
        help="elastic, defender, sentinel, splunk or wazuh. Put the credential in DEMUR_SIEM_CREDENTIAL.",
    ),
]
SiemCa = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The authority that signed the SIEM's certificate.")
]
Close = Annotated[
    bool | None, typer.Option("--close", help="Close permitted alerts in the SIEM. [default: shadow mode]")
]
Generative = Annotated[
    list[str] | None,
    typer.Option(metavar="SPEC", help="A generative judge, such as anthropic:claude-haiku-4-5; repeatable."),
]
Decision = Annotated[
    str | None,
    typer.Option(metavar="SPEC", help="A decision judge, such as typesafe:jev-latest or fitted:DIR."),
]
Protocol = Annotated[
    Literal["pair", "three-turn"] | None, typer.Option(help="How the models are asked. [default: pair]")
]
Exhaustive = Annotated[
    bool | None, typer.Option("--exhaustive", help="Ask every judge and turn, even once it is settled.")
]
Robustness = Annotated[
    bool | None,
    typer.Option("--robustness", help="Recheck models even where no permit rests on them."),
]
QualifyOn = Annotated[
    Path | None,
    typer.Option(metavar="HISTORY", help="Your own cases to measure models on. [default: built-in ones]"),
]
MaskSecrets = Annotated[
    bool | None, typer.Option("--mask-secrets", help="Mask secrets for local: models too.")
]
Timeout = Annotated[float | None, typer.Option(metavar="SECONDS", help="For each model call. [default: 30]")]
MaxCalls = Annotated[
    int | None, typer.Option(metavar="N", help="Hold cases once this many model calls are made.")
]
MaxCost = Annotated[
    float | None, typer.Option(metavar="USD", help="Hold cases once models have cost this much.")
]
Manifest = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Declares tools and agents, for actions.")
]
Dates = Annotated[
    Literal["day-first", "month-first"] | None,
    typer.Option(help="How to read 03/04/2026. [default: as the file shows]"),
]
Temporal = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="The Temporal service that hands batches to workers.")
]
Shadow = Annotated[
    bool | None, typer.Option("--shadow", help="Record what would be permitted, and permit nothing.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
Estimate = Annotated[bool, typer.Option("--estimate", help="Say what the run would cost, and stop.")]
FailAbove = Annotated[
    list[str] | None, typer.Option(metavar="METRIC=VALUE", help="Exit 1 if it is higher; repeatable.")
]
