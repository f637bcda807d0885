"""Holds or passes a case, and says why."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from demur.core.case import Case
from demur.core.errors import ConfigurationError
from demur.core.findings import Code, Finding
from demur.core.memo import Memo
from demur.core.opinion import Disposition, Evaluation, JudgeInfo, Passage, Rationale, Role
from demur.judges.backends.embedding import Embedder
from demur.judges.precedent.features import MAX_CHARACTERS, MAX_PASSAGES, Features, Outline, features, outline
from demur.judges.precedent.precedents import Neighbourhood, Precedents
from demur.judges.precedent.semantic import Meaning

_NAME = "precedent"
_PASSAGES_SHOWN = 3
_REMEMBERED_PASSAGES = 200_000
_REMEMBERED_CHARACTERS = 10_000_000


class PrecedentJudge:
    """Not thread-safe. An evaluation depends on the case alone, never on its batch or on a cache."""

    def __init__(
        self, fitted: Precedents, embedder: Embedder, *, vouches: bool = True, judge_new_rules: bool = False
    ) -> None:
        """Unless it `vouches`, it only objects, and leaves what is unfamiliar to the routine judge."""
        if fitted.scorer and fitted.embedding != embedder.identity:
            raise ConfigurationError(
                f"the judge was fitted with another embedding model than {embedder.model}; "
                "name that model, or run `demur fit` again"
            )
        self.info = JudgeInfo(
            judge=_NAME, role=Role.PRECEDENT, qualified=vouches and fitted.scorer is not None
        )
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
        self._glances = Memo(self._glance, lambda one: one.size() + 200, _REMEMBERED_CHARACTERS)

    def evaluate(self, cases: Sequence[Case]) -> list[Evaluation]:
        if self._characters > _REMEMBERED_CHARACTERS:
            self._evaluations, self._characters = {}, 0
        if len(self._meanings) > _REMEMBERED_PASSAGES:
            self._meanings = {}
        outlines = [outline(case) for case in cases]
        new = {one: features(one) for one in set(outlines).difference(self._evaluations)}
        settled = {one: self._settled_score(seen) for one, seen in new.items()}
        self._embed([seen for one, seen in new.items() if seen and settled[one] is None])
        for one, seen in new.items():
            self._evaluations[one] = self._evaluate(one, seen, settled[one])
            self._characters += one.size() + 200
        return [self._evaluations[one] for one in outlines]

    def glance(self, cases: Sequence[Case]) -> list[Evaluation | None]:
        """What `evaluate` would say, where that takes no embedding."""
        return [self._glances[outline(case)] for case in cases]

    def _glance(self, case: Outline) -> Evaluation | None:
        settled = self._settled_score(seen := features(case))
        return (
            None if self.fitted.scorer and seen and settled is None else self._evaluate(case, seen, settled)
        )

    def _settled_score(self, seen: Features | None) -> float | None:
        """For a case that is held whatever its passages mean, the most that it could score.

        Given less, one might score lower than it did before the addition that settled it.
        """
        if self.fitted.scorer is None or seen is None:
            return None
        least, most = self.fitted.scorer.bounds(seen)
        return most if self.fitted.threshold is None or least >= self.fitted.threshold else None

    def _embed(self, cases: Sequence[Features]) -> None:
        unknown = {passage for seen in cases for passage in seen.passages}.difference(self._meanings)
        if self.fitted.scorer and unknown:
            self._meanings.update(self.fitted.scorer.signals.semantic.meanings(unknown, self._embedder.embed))

    def _evaluate(self, case: Outline, seen: Features | None, settled: float | None) -> Evaluation:
        findings = list(self._unfamiliar(case)) if self.info.qualified else []
        rationale = None
        scorer, threshold = self.fitted.scorer, self.fitted.threshold
        if scorer is None:
            # Nothing passes, so what is unfamiliar would only distract from the cause.
            findings = [Finding(Code.UNCALIBRATED)]
        elif seen is None:
            limit = f"over {MAX_CHARACTERS:,} characters or {MAX_PASSAGES:,} distinct passages"
            findings.append(Finding(Code.EVIDENCE_TOO_LONG, limit))
        else:
            if settled is not None:
                score, meanings = settled, None
            else:
                score, meanings = scorer.score(scorer.signals.read(seen, self._meanings)), self._meanings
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
        # A past case that names no sensor vouches for every sensor of its format.
        if case.source not in self._sources and case.format not in self._sources:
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
