"""What the turns ask of a judge that is a model, and a case as it sees it: labelled, with nothing volatile."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

from demur.core.case import Case, Origin
from demur.core.findings import Code
from demur.core.kind import Kind
from demur.core.opinion import Claim, Disposition, Judgment
from demur.judges.backends.requests import ModelError
from demur.judges.backends.spending import Meter
from demur.judges.models.briefing import Briefing
from demur.judges.models.masking import masked_name, without_secrets

# JSON leaves these raw: line breaks that a server may split on, and chat templates' control tokens.
_ESCAPED = re.compile(r"[\x85\u2028\u2029]|<(?=[|\uff5c]|/?s>|(?:start|end)_of_turn)|\[(?=/?INST\])")
DISPOSITIONS = tuple(Disposition)


@dataclass(frozen=True)
class ModelInput:
    kind: Kind
    rule: str
    briefing: Briefing
    state: str
    """JSON, already serialised: a server that flattened an object would let a value imitate a label."""
    ids: dict[str, str]
    """Evidence ids by their short ids. An evidence id may be attacker text; a short id never is."""
    rows: tuple[tuple[str, Origin, str, str], ...]
    """What the state lists: each short id, origin, field and value."""

    @classmethod
    def of(cls, case: Case, briefing: Briefing, *, hide_secrets: bool = False) -> Self:
        evidence = (without_secrets(case) if hide_secrets else case).evidence
        shown = {f"e{n}": item for n, item in enumerate((item for item in evidence if not item.volatile), 1)}
        rows = []
        for short_id, item in shown.items():
            field = masked_name(item.field) if hide_secrets else item.field
            rows.append((short_id, item.origin, field, briefing.shown(item.value)))
        head = _json(
            {"kind": case.kind, "proposed": case.action, "columns": ["id", "origin", "field", "value"]}
        )
        state = head[:-1] + ',"evidence":[\n' + ",\n".join(map(_json, rows)) + "\n]}"
        return cls(
            case.kind,
            case.rule,
            briefing,
            state,
            {short_id: item.id for short_id, item in shown.items()},
            tuple(rows),
        )

    def resolve(self, short_ids: Iterable[str]) -> tuple[str, ...]:
        try:
            return tuple(dict.fromkeys(self.ids[short_id] for short_id in short_ids))
        except KeyError:
            raise ModelError(Code.INVENTED_EVIDENCE, "the id is not among those it was shown") from None

    def refer_to(self, evidence_ids: tuple[str, ...]) -> str:
        """Name evidence inside a question, by short id only."""
        cited = set(evidence_ids)
        short_ids = [short_id for short_id, evidence_id in self.ids.items() if evidence_id in cited]
        return f"evidence {', '.join(short_ids)}" if 0 < len(short_ids) < len(self.ids) else "the evidence"


def _json(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return _ESCAPED.sub(lambda found: f"\\u{ord(found.group()):04x}", text)


@dataclass(frozen=True)
class Opinion:
    disposition: Disposition
    claims: tuple[Claim, ...] = ()
    probabilities: dict[str, float] | None = None
    """From a decision model: each disposition's and each sub-judgment's."""


class Objection(NamedTuple):
    """A judgment, and the evidence cited against it."""

    judgment: Judgment
    cites: tuple[str, ...]


class ModelJudge(Protocol):
    """Each method is one stateless call, and raises ModelError if it gets no valid reply."""

    async def assess(self, model_input: ModelInput, order: Sequence[Disposition], meter: Meter) -> Opinion:
        """Turn 1, with the dispositions offered in this order."""

    async def critique(
        self, model_input: ModelInput, judgments: Sequence[Judgment], meter: Meter
    ) -> list[Objection]:
        """Turn 2: challenge any of the other models' judgments."""

    async def review(
        self, model_input: ModelInput, objections: Sequence[Objection], meter: Meter
    ) -> list[bool]:
        """Turn 3: whether it concedes each challenge to its own judgments."""
