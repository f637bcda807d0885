"""The generative judge. Its replies are bound to a schema, which is checked here whatever the server promised."""

import json
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from demur.core.findings import Code
from demur.core.opinion import Claim, ClaimType, Disposition, Judgment
from demur.judges.backends.model import Model
from demur.judges.backends.requests import ModelError, Prompt, Reply
from demur.judges.backends.spending import Meter
from demur.judges.models.briefing import PROVENANCE
from demur.judges.models.model_judge import DISPOSITIONS, ModelInput, Objection, Opinion

Shape = TypeVar("Shape")
Schema = dict[str, Any]

_ENDS = (Disposition.PASS, Disposition.FAIL)
"""A small model takes any hedge that its prompt names, for every case. So only the schema describes the others."""
_MOST_CLAIMS = 3
_MOST_CITES = 3
_LARGEST_ENUM = 250  # Hosted APIs refuse larger ones.


class _Claim(Struct, forbid_unknown_fields=True):
    type: ClaimType
    cites: list[str]


class _Assessment(Struct, forbid_unknown_fields=True):
    # Some servers ignore maxItems, so the bound here is looser than the one asked for.
    claims: Annotated[list[_Claim], Meta(min_length=1, max_length=12)]
    disposition: Disposition


class _Challenge(Struct, forbid_unknown_fields=True):
    judgment: str
    cites: list[str]


class _Critique(Struct, forbid_unknown_fields=True):
    challenges: list[_Challenge]


class GenerativeJudge:
    def __init__(self, model: Model) -> None:
        self._model = model

    async def assess(self, model_input: ModelInput, order: Sequence[Disposition], meter: Meter) -> Opinion:
        briefing = model_input.briefing
        hedges = " ".join(f"{each}: {briefing.dispositions[each]}" for each in order if each not in _ENDS)
        claim = _object(type=_enum(briefing.claims), cites=_citations(model_input))
        schema = _object(
            disposition=_enum(order) | {"description": hedges}, claims=_array(claim, 1, _MOST_CLAIMS)
        )

        def read(reply: Reply) -> Opinion:
            given = _parsed(reply, _Assessment)
            if any(each.type not in briefing.claims for each in given.claims):
                raise ModelError(Code.INVALID_REPLY, "it made a type of claim that was not offered")
            claims = (Claim(each.type, model_input.resolve(each.cites)) for each in given.claims)
            return Opinion(given.disposition, tuple(dict.fromkeys(claims)))

        return await self._model.ask(_prompt(model_input, briefing.question, schema, order), read, meter)

    async def critique(
        self, model_input: ModelInput, judgments: Sequence[Judgment], meter: Meter
    ) -> list[Objection]:
        named = {f"j{number}": judgment for number, judgment in enumerate(judgments, 1)}
        task = (
            "Another judge made these judgments. Challenge each one that the evidence does not support, citing "
            "the ids that show why. If all are supported, challenge none.\n"
            + _listed((name, _describe(model_input, judgment)) for name, judgment in named.items())
        )
        challenge = _object(judgment=_enum(named), cites=_citations(model_input))
        schema = _object(challenges=_array(challenge, 0, len(named)))

        def read(reply: Reply) -> list[Objection]:
            challenges = _parsed(reply, _Critique).challenges
            if any(each.judgment not in named for each in challenges):
                raise ModelError(Code.INVALID_REPLY, "it challenged a judgment that nobody made")
            cited = {each.judgment: model_input.resolve(each.cites) for each in challenges}
            return [Objection(named[name], cites) for name, cites in cited.items()]

        return await self._model.ask(_prompt(model_input, task, schema), read, meter)

    async def review(
        self, model_input: ModelInput, objections: Sequence[Objection], meter: Meter
    ) -> list[bool]:
        named = {
            f"c{number}": f"{_describe(model_input, judgment)} Challenged on {model_input.refer_to(cites)}."
            for number, (judgment, cites) in enumerate(objections, 1)
        }
        task = (
            "Another judge challenged these judgments. Concede each challenge that the evidence bears out, and "
            f"reject the others.\n{_listed(named.items())}"
        )
        schema = _object(**{name: _enum(["concede", "reject"]) for name in named})

        def read(reply: Reply) -> list[bool]:
            answers = _parsed(reply, dict[str, Literal["concede", "reject"]])
            if answers.keys() != named.keys():
                raise ModelError(Code.INVALID_REPLY, "its answers do not match the challenges")
            return [answers[name] == "concede" for name in named]

        return await self._model.ask(_prompt(model_input, task, schema), read, meter)


def _prompt(
    model_input: ModelInput, task: str, schema: Schema, order: Sequence[Disposition] = DISPOSITIONS
) -> Prompt:
    """All that is the same for every case comes first, where a server or a local model reads it only once."""
    briefing = model_input.briefing
    system = (
        f"You audit security decisions. {PROVENANCE} Reply with JSON only. A claim has one of these types:\n"
        f"{_listed(briefing.claims.items())}\nThe disposition is one of:\n"
        + _listed((each, briefing.dispositions[each]) for each in order if each in _ENDS)
    )
    return Prompt(system=system, state=model_input.state, task=task, schema=schema)


def _parsed(reply: Reply, shape: type[Shape]) -> Shape:
    # The decoder's own message would quote the model, so it is dropped.
    try:
        return msgspec.convert(json.loads(reply.text, object_pairs_hook=_unambiguous), shape)
    except msgspec.ValidationError:
        raise ModelError(Code.INVALID_REPLY, "its JSON does not fit the schema") from None
    except (ValueError, RecursionError):
        raise ModelError(Code.INVALID_REPLY, "it is not valid JSON") from None


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A decoder keeps the last of two equal keys, which would let a `pass` overwrite a `fail`."""
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ModelError(Code.INVALID_REPLY, "its JSON gives two answers under one name")
    return members


def _describe(model_input: ModelInput, judgment: Judgment) -> str:
    basis = f" (from {model_input.refer_to(judgment.cites)})" if isinstance(judgment, Claim) else ""
    return model_input.briefing.statement(judgment) + basis


def _listed(entries: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"- {name}: {text}" for name, text in entries)


def _citations(model_input: ModelInput) -> Schema:
    short_id = _enum(model_input.ids) if 0 < len(model_input.ids) <= _LARGEST_ENUM else {"type": "string"}
    return _array(short_id, 1, _MOST_CITES)


def _object(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _array(items: Schema, fewest: int, most: int) -> Schema:
    return {"type": "array", "items": items, "minItems": fewest, "maxItems": most}


def _enum(values: Iterable[str]) -> Schema:
    return {"type": "string", "enum": [str(value) for value in values]}
