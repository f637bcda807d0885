"""Holds or passes a case, and says why."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from demur.core.case import Case
from demur.core.errors import ConfigurationError
from demur.core.findings import Code, Finding
from demur.core.opinion import Disposition, Evaluation, JudgeInfo, Passage, Rationale, Role
from demur.judges.backends.embedding import Embedder
from demur.judges.precedent.features import MAX_CHARACTERS, MAX_PASSAGES, Features, Outline, features, outline
from demur.judges.precedent.precedents import Neighbourhood, Precedents
from demur.judges.precedent.semantic import Meaning

_NAME = "precedent"
_PASSAGES_SHOWN = 3
_REMEMBERED_PASSAGES = 200_000
_REMEMBERED_CHARACTERS = 10_000_000


class _Batch(NamedTuple):
    outlines: list[Outline]
    new: dict[Outline, Features | None]
    settled: dict[Features, float]
    """Cases that are held whatever their passages mean, each with the most that it could score.

    Given less, one might score lower than it did before the addition that settled it.
    """
    wanted: set[str]
    """The passages of the other new cases."""
    meanings: dict[str, Meaning]
    """This and the next are the judge's memory, which it may have begun afresh before the batch is done."""
    evaluations: dict[Outline, Evaluation]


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
        self._background = ThreadPoolExecutor(1)

    def evaluate(self, cases: Sequence[Case]) -> list[Evaluation]:
        batch = self._read(cases)
        self._embed(batch)
        return self._conclude(batch)

    def begin(self, cases: Sequence[Case]) -> Callable[[], list[Evaluation]]:
        """`evaluate`, with the embedding left to another thread. Calling the result finishes it.

        The rest is Python, which would only contend with the caller for the interpreter.
        """
        batch = self._read(cases)
        embedding = self._background.submit(self._embed, batch)

        def finish() -> list[Evaluation]:
            embedding.result()
            return self._conclude(batch)

        return finish

    def _read(self, cases: Sequence[Case]) -> _Batch:
        if self._characters > _REMEMBERED_CHARACTERS:
            self._evaluations, self._characters = {}, 0
        if len(self._meanings) > _REMEMBERED_PASSAGES:
            self._meanings = {}
        outlines = [outline(case) for case in cases]
        new = {one: features(one) for one in set(outlines).difference(self._evaluations)}
        batch = _Batch(outlines, new, {}, set(), self._meanings, self._evaluations)
        if scorer := self.fitted.scorer:
            for seen in filter(None, new.values()):
                least, most = scorer.bounds(seen)
                if self.fitted.threshold is None or least >= self.fitted.threshold:
                    batch.settled[seen] = most
                else:
                    batch.wanted.update(seen.passages)
        return batch

    def _embed(self, batch: _Batch) -> None:
        if self.fitted.scorer and (unknown := batch.wanted.difference(batch.meanings)):
            batch.meanings.update(self.fitted.scorer.signals.semantic.meanings(unknown, self._embedder.embed))

    def _conclude(self, batch: _Batch) -> list[Evaluation]:
        for one, seen in batch.new.items():
            if one not in batch.evaluations:
                batch.evaluations[one] = self._evaluate(one, seen, batch)
                self._characters += one.size() + 200
        return [batch.evaluations[one] for one in batch.outlines]

    def _evaluate(self, case: Outline, seen: Features | None, batch: _Batch) -> Evaluation:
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
            if seen in batch.settled:
                score, meanings = batch.settled[seen], None
            else:
                score, meanings = scorer.score(scorer.signals.read(seen, batch.meanings)), batch.meanings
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
