"""Holds or passes a case, and says why."""

from collections.abc import Iterator, Sequence

from demur.core.case import Case, Origin
from demur.core.errors import ConfigurationError
from demur.core.findings import Code, Finding
from demur.core.opinion import Disposition, Evaluation, Neighbour, Passage, Rationale, Role, Seat
from demur.judges.precedent.features import MAX_CHARACTERS, MAX_WORDS, Features, features, words_in
from demur.judges.precedent.fitted import Fitted
from demur.judges.precedent.neighbours import Neighbourhood
from demur.judges.precedent.scoring import Scorer
from demur.models.embedding import Embedder

_NAME = "precedent"
_REMEMBERED_WORDS = 200_000
_PASSAGES_SHOWN = 3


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
        self._fitted = fitted
        self._embedder = embedder
        self._judge_new_rules = judge_new_rules
        self._sources = frozenset(fitted.sources)
        self._benign_rules = frozenset(fitted.benign_rules)
        self._neighbourhood = Neighbourhood(fitted.past_cases)
        self._margins: dict[str, float] = {}

    def evaluate(self, cases: Sequence[Case]) -> list[Evaluation]:
        read = [features(case) for case in cases]
        return [self._evaluate(case, seen) for case, seen in zip(cases, read, strict=True)]

    def _evaluate(self, case: Case, seen: Features | None) -> Evaluation:
        findings = list(self._unfamiliar(case))
        rationale = None
        scorer, threshold = self._fitted.scorer, self._fitted.threshold
        if seen is None:
            limit = f"over {MAX_CHARACTERS:,} characters or {MAX_WORDS:,} distinct words"
            findings.append(Finding(Code.EVIDENCE_TOO_LONG, limit))
        elif scorer is None:
            findings.append(Finding(Code.UNCALIBRATED))
        else:
            self._margins |= scorer.semantic.margins(
                list(seen.words.difference(self._margins)), self._embedder.embed
            )
            score = scorer.score(seen, self._margins)
            if threshold is None or score >= threshold:
                findings.append(Finding(Code.PRECEDENT_HOLD))
            rationale = Rationale(
                score=score, threshold=threshold, neighbours=self._neighbourhood.nearest(seen)
            )
        return Evaluation(
            judge=_NAME,
            disposition=Disposition.REVIEW_REQUIRED if findings else Disposition.PASS,
            findings=tuple(findings),
            rationale=rationale,
        )

    def _unfamiliar(self, case: Case) -> Iterator[Finding]:
        """What was never seen scores as harmless, so the score cannot vouch for it."""
        if case.source not in self._sources:
            yield Finding(Code.NEW_SOURCE, case.source)
        if not self._judge_new_rules and (case.format, case.rule) not in self._benign_rules:
            yield Finding(Code.NEW_RULE, case.rule)
