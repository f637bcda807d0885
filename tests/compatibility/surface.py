"""Lists what programs may rely on. To record an addition: python -m tests.compatibility.surface > FILE"""

import dataclasses
import inspect
from importlib import import_module

import typer

import demur
from demur.cli.app import app
from demur.core.findings import Code
from demur.settings import Settings

ADAPTERS = ("pydantic_ai", "langgraph", "openai_agents")
# The rest of these classes serves demur itself.
ONLY = {
    "Assessment": (
        "id",
        "case_id",
        "outcome",
        "findings",
        "reasons",
        "grounds",
        "message_for_agent",
        "to_dict",
    ),
    "Episode": ("__init__",),
    "Guard": (),
}


def surface():
    """One promise a line, so that any change is a line gained or lost."""
    yield from _python(demur)
    for name in ADAPTERS:
        yield from _python(import_module(f"demur.integrations.{name}"))
    yield from _command("demur", typer.main.get_command(app))
    yield from (f"setting {name}" for name in Settings.model_fields)
    yield from (f"finding {code}" for code in Code)


def _python(module):
    for name in module.__all__:
        value, place = getattr(module, name), f"{module.__name__}.{name}"
        yield f"python {place}"
        if not inspect.isclass(value):
            yield from _parameters(place, value)
            continue
        fields = [each.name for each in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        own = [each for each in (*vars(value), *fields) if not each.startswith("_") or each == "__init__"]
        for member in dict.fromkeys(ONLY.get(name, own)):
            yield f"python {place}.{member}"
            if inspect.isfunction(function := vars(value).get(member)) and function.__module__.startswith(
                "demur"
            ):
                yield from _parameters(f"{place}.{member}", function)


def _parameters(place, function):
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name != "self":
            how = each.kind.description if each.kind > each.POSITIONAL_OR_KEYWORD else f"position {position}"
            yield f"python {place}({each.name}): {how}{', optional' * (each.default is not each.empty)}"


def _command(place, command):
    yield f"command {place}"
    for each in command.params:
        yield from (f"command {place} {flag}" for flag in each.opts if flag.startswith("-"))
    for name, inner in getattr(command, "commands", {}).items():
        yield from _command(f"{place} {name}", inner)


if __name__ == "__main__":
    print(*sorted(set(surface())), sep="\n")
