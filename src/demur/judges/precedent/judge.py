"""Holds or passes a case, and says why."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from demur.core.case import Case
from demur.core.errors import ConfigurationError
from demur.core.findings import Code, Finding
from demur.core.opinion import Disposition, Evaluation, Passage, Rationale, Role, Seat
from demur.judges.precedent.features import (
    MAX_CHARACTERS,
    MAX_PASSAGES,
    Features,
    Outline,
    features,
    is_known_source,
    outline,
)
from demur.judges.precedent.fitted import Fitted
from demur.judges.precedent.neighbours import Neighbourhood
from demur.judges.precedent.scoring import Scorer
from demur.judges.precedent.semantic import Meaning
from demur.models.embedding import Embedder

_NAME = "precedent"
_PASSAGES_SHOWN = 3
_REMEMBERED_PASSAGES = 200_000
_REMEMBERED_CHARACTERS = 10_000_000


class PrecedentJudge:
    """Not thread-safe. An evaluation depends on the case alone, never on its batch or on a cache."""

    def __init__(self, fitted: Fitted, embedder: Embedder, *, judge_new_rules: bool = False) -> None:
        if fitted.scorer and fitted.embedding != embedder.identity:
            raise ConfigurationError(
                f"the judge was fitted with another embedding model than {embedder.model}; "
                "name that model, or run `demur fit` again"
            )
        self.seat = Seat(judge=_NAME, role=Role.PRECEDENT, qualified=fitted.scorer is not None)
        self.version = fitted.version + ("+new-rules" if judge_new_rules else "")
        self.fitted = fitted
        self._embedder = embedder
        self._judge_new_rules = judge_new_rules
        self._sources = frozenset(fitted.sources)
        self._benign_rules = frozenset(fitted.benign_rules)
        self._neighbourhood = Neighbourhood(fitted.past_cases)
        self._meanings: dict[str, Meaning] = {}
        self._evaluations: dict[Outline, Evaluation] = {}
        self._characters = 0

    def evaluate(self, cases: Sequence[Case]) -> list[Evaluation]:
        if self._characters > _REMEMBERED_CHARACTERS:
            self._evaluations, self._characters = {}, 0
        if len(self._meanings) > _REMEMBERED_PASSAGES:
            self._meanings = {}
        outlines = [outline(case) for case in cases]
        known = [self._evaluations.get(one) for one in outlines]
        new = {
            one: features(one) for one in {one for one, had in zip(outlines, known, strict=True) if not had}
        }
        settled = self._prepare(self.fitted.scorer, new.values()) if self.fitted.scorer else {}
        for one, seen in new.items():
            self._evaluations[one] = self._evaluate(one, seen, settled)
            self._characters += one.size() + 200
        return [had or self._evaluations[one] for one, had in zip(outlines, known, strict=True)]

    def _prepare(self, scorer: Scorer, cases: Iterable[Features | None]) -> dict[Features, float]:
        """Scores the cases that are held whatever their passages mean, and embeds the passages of the rest.

        Such a case is given the most that it could score. Given less, it might score lower than it did
        before the addition that settled it.
        """
        threshold = self.fitted.threshold
        settled: dict[Features, float] = {}
        wanted: set[str] = set()
        for seen in filter(None, cases):
            least, most = scorer.bounds(seen)
            if threshold is None or least >= threshold:
                settled[seen] = most
            else:
                wanted |= seen.passages.difference(self._meanings)
        self._meanings |= scorer.signals.semantic.meanings(wanted, self._embedder.embed)
        return settled

    def _evaluate(
        self, case: Outline, seen: Features | None, settled: Mapping[Features, float]
    ) -> Evaluation:
        findings = list(self._unfamiliar(case))
        rationale = None
        scorer, threshold = self.fitted.scorer, self.fitted.threshold
        if scorer is None:
            # Nothing passes, so what is unfamiliar would only distract from the cause.
            findings = [Finding(Code.UNCALIBRATED)]
        elif seen is None:
            limit = f"over {MAX_CHARACTERS:,} characters or {MAX_PASSAGES:,} distinct passages"
            findings.append(Finding(Code.EVIDENCE_TOO_LONG, limit))
        else:
            meanings = None if seen in settled else self._meanings
            score = settled[seen] if meanings is None else scorer.score(scorer.signals.read(seen, meanings))
            passages: tuple[Passage, ...] = ()
            if threshold is None or score >= threshold:
                findings.append(Finding(Code.PRECEDENT_HOLD))
                suspects = scorer.suspects(seen, meanings)
                passages = tuple(islice(_passages(case, suspects), _PASSAGES_SHOWN))
            neighbours = self._neighbourhood.nearest(seen)
            rationale = Rationale(score=score, threshold=threshold, passages=passages, neighbours=neighbours)
        return Evaluation(
            judge=_NAME,
            disposition=Disposition.REVIEW_REQUIRED if findings else Disposition.PASS,
            findings=tuple(findings),
            rationale=rationale,
        )

    def _unfamiliar(self, case: Outline) -> Iterator[Finding]:
        """What was never seen scores as harmless, so the score cannot vouch for it."""
        if not is_known_source(case, self._sources):
            yield Finding(Code.NEW_SOURCE, case.source)
        if not self._judge_new_rules and (case.format, case.rule) not in self._benign_rules:
            yield Finding(Code.NEW_RULE, case.rule)


def _passages(case: Outline, suspects: Mapping[str, float]) -> Iterator[Passage]:
    """The weightiest first, each with the evidence that holds it, and no token twice."""
    texts = [(line.evidence, f" {line.text} ") for line in case.lines if line.text]
    facts = {line.fact: line.evidence for line in case.lines if line.fact}
    shown: set[str] = set()
    for weight, _, term in sorted(
        ((weight, len(term), term) for term, weight in suspects.items()), reverse=True
    ):
        if weight <= 0 or len(term) < 2 or not shown.isdisjoint(term.split()):
            continue
        if term in facts:
            yield Passage(facts[term], term.partition("=")[2], round(weight, 3))
        elif evidence := next((evidence for evidence, text in texts if f" {term} " in text), None):
            shown.update(term.split())
            yield Passage(evidence, term, round(weight, 3))
