"""An entailment model: the state is the premise, and each statement a hypothesis."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate, chain, islice

import torch
from transformers import AutoModelForSequenceClassification

from demur.core.findings import Code
from demur.judges.backends.local.checkpoint import ModelCheckpoint
from demur.judges.backends.local.network import Abandoned, Network, padded
from demur.judges.backends.local.prompts import Vocabulary
from demur.judges.backends.requests import Choice, ModelError, Proposition, Questionnaire, Reply

MAX_PARTS = 128
"""With a window of 512 tokens, enough for 40,000 characters even of encoded data."""

_CPU_BATCH_TOKENS = 512  # Measured: on a CPU, larger batches cost more for each token.
_GPU_BATCH_TOKENS = 16_384
OVERLAP = 48
"""The most tokens that a part repeats from the one before."""

_Pair = tuple[list[int], list[int]]


class EntailmentEngine:
    def __init__(self, checkpoint: ModelCheckpoint) -> None:
        self._network = Network(checkpoint, AutoModelForSequenceClassification)
        self._vocabulary = Vocabulary(checkpoint.folder)
        self._label = checkpoint.entailment_label
        tokenizer = self._vocabulary.tokenizer
        self._window: int = min(tokenizer.model_max_length, self._network.config.max_position_embeddings)
        # A pair of one-token texts shows where this model puts its separators.
        sample = tokenizer("a", "a").encodings[0]
        self._layout = list(zip(sample.sequence_ids, sample.ids, sample.type_ids, strict=True))
        self._separators: int = sample.sequence_ids.count(None)
        self._last: dict[tuple[tuple[int, ...], tuple[int, ...]], float] = {}

    def answer(self, request: Questionnaire, abandoned: Abandoned) -> Reply:
        if len(request.state) > MAX_PARTS * self._window * self._vocabulary.longest_token:
            raise self._too_long()
        lines = [self._vocabulary.plain(line) for line in request.state.splitlines(keepends=True)]
        pairs = {name: self._pairs(lines, question) for name, question in request.questions.items()}
        answers: dict[str, float | dict[str, float]] = {}
        everything = [pair for group in pairs.values() for pair in group]
        scores = iter(self._scores(everything, abandoned))
        for name, question in request.questions.items():
            own = torch.tensor(list(islice(scores, len(pairs[name]))), dtype=torch.float64)
            answers[name] = (
                float(own.max().exp()) if isinstance(question, Proposition) else _worst(question, own)
            )
        tokens = sum(len(part) + len(statement) + self._separators for part, statement in everything)
        return Reply(answers=answers, input_tokens=tokens, cost=0.0)

    def _pairs(self, lines: list[list[int]], question: Proposition | Choice) -> list[_Pair]:
        """Each part with each statement. The parts do not depend on any other question."""
        texts = [question.statement] if isinstance(question, Proposition) else question.options.values()
        statements = [self._vocabulary.plain(text) for text in texts]
        room = self._window - self._separators - max(map(len, statements))
        if room < self._window // 4:
            raise ModelError(Code.EVIDENCE_TOO_LONG, "a statement leaves the model no room for the evidence")
        parts = list(islice(split(lines, room), MAX_PARTS + 1))
        if len(parts) > MAX_PARTS:
            raise self._too_long()
        return [(part, statement) for part in parts for statement in statements]

    def _scores(self, pairs: list[_Pair], abandoned: Abandoned) -> list[float]:
        """Each pair is scored alone, so the last request with its options reordered needs no new work."""
        keys = [(tuple(part), tuple(statement)) for part, statement in pairs]
        if set(keys) != self._last.keys():
            self._last = dict(zip(keys, self._log_probabilities(pairs, abandoned), strict=True))
        return [self._last[key] for key in keys]

    def _log_probabilities(self, pairs: list[_Pair], abandoned: Abandoned) -> list[float]:
        rows = [self._joined(pair) for pair in pairs]
        order = sorted(range(len(rows)), key=lambda index: -len(rows[index][0]))
        budget = _CPU_BATCH_TOKENS if self._network.device.type == "cpu" else _GPU_BATCH_TOKENS
        scores: dict[int, float] = {}
        while order:
            size = max(1, budget // len(rows[order[0]][0]))
            batch, order = order[:size], order[size:]
            tokens = [rows[index][0] for index in batch]
            inputs = {
                "input_ids": padded(tokens, self._vocabulary.tokenizer.pad_token_id),
                "attention_mask": padded([[1] * len(row) for row in tokens]),
            }
            if getattr(self._network.config, "type_vocab_size", 0) > 1:
                inputs["token_type_ids"] = padded([rows[index][1] for index in batch])
            logits = self._network.run(abandoned, inputs).logits
            scores.update(zip(batch, logits.log_softmax(1)[:, self._label].tolist(), strict=True))
        return [scores[index] for index in range(len(rows))]

    def _joined(self, pair: _Pair) -> tuple[list[int], list[int]]:
        """The model's input, and the segment to which each of its tokens belongs."""
        tokens: list[int] = []
        segments: list[int] = []
        for side, token, segment in self._layout:
            run = [token] if side is None else pair[side]
            tokens += run
            segments += [segment] * len(run)
        return tokens, segments

    def _too_long(self) -> ModelError:
        return ModelError(
            Code.EVIDENCE_TOO_LONG, f"the evidence exceeds {MAX_PARTS} parts of {self._window:,} tokens"
        )


def _worst(choice: Choice, log_probabilities: torch.Tensor) -> dict[str, float]:
    labels = list(choice.options)
    by_part = log_probabilities.view(-1, len(labels)).softmax(1)
    worst = by_part[by_part[:, labels.index(choice.permissive)].argmin()]
    return dict(zip(labels, worst.tolist(), strict=True))


def split(lines: list[list[int]], room: int) -> Iterator[list[int]]:
    """Parts of at most `room` tokens. A line of up to half that is whole in at least one part."""
    tokens = list(chain.from_iterable(lines))
    breaks = [0, *accumulate(map(len, lines))]
    overlap = min(OVERLAP, room // 4)
    start = 0
    while (end := start + room) < len(tokens):
        last_break = breaks[bisect_right(breaks, end) - 1]
        if end - last_break < room // 2:
            end = last_break
        yield tokens[start:end]
        first_break = breaks[bisect_left(breaks, end - overlap)]
        start = first_break if first_break < end else end - overlap
    yield tokens[start:]
