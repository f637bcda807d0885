"""A sequence-to-sequence model of the T5 kind. It has no roles, so a request is one text."""

from collections.abc import Sequence
from functools import cached_property
from threading import Event
from typing import Any

import torch
from llguidance import LLTokenizer, TokenizerWrapper
from transformers import AutoModelForSeq2SeqLM

from demur.core.findings import Code
from demur.judges.backends.local.checkpoint import Checkpoint
from demur.judges.backends.local.decoding import Draft, constrained, greedy, in_batches
from demur.judges.backends.local.network import Network, padded
from demur.judges.backends.local.questions import EXAMINER, answer, worded
from demur.judges.backends.local.vocabulary import Vocabulary
from demur.judges.backends.requests import ModelError, Prompt, Prose, Questionnaire, Reply

WINDOW = 2048
"""T5's positions are relative, so the limit is ours: memory grows with the square of the input."""
_BATCH_TOKENS = 8192


class T5Engine:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._network = Network(checkpoint, AutoModelForSeq2SeqLM)
        self._vocabulary = Vocabulary(checkpoint.folder)
        self._start: int = self._network.config.decoder_start_token_id

    def reply(self, request: Prompt | Questionnaire, abandoned: Event) -> Reply:
        if isinstance(request, Prompt):
            return self._write(request, abandoned)
        # The encoder reads in both directions, so questions cannot share the work on their state.
        rows = [self._lay_out(EXAMINER, request.state, worded(each)) for each in request.questions.values()]
        answers = {
            name: answer(question, self._decoder([row], abandoned).read([[self._start]])[0], self._vocabulary)
            for (name, question), row in zip(request.questions.items(), rows, strict=True)
        }
        return Reply(answers=answers, input_tokens=sum(map(len, rows)), cost=0.0)

    def compose(self, requests: Sequence[Prose], abandoned: Event) -> list[Reply | ModelError]:
        def lay_out(request: Prose) -> tuple[int, list[int]]:
            row = self._lay_out(request.system, request.task)
            return len(row), row

        def write(rows: list[list[int]], limits: list[int]) -> list[Draft]:
            decoder = self._decoder(rows, abandoned)
            first = decoder.read([[self._start]] * len(rows))
            return greedy(first, decoder.step, limits, self._network.stop_tokens)

        return in_batches(requests, lay_out, write, self._vocabulary, _BATCH_TOKENS)

    def _write(self, prompt: Prompt, abandoned: Event) -> Reply:
        row = self._lay_out(prompt.system, prompt.state, prompt.task)
        decoder = self._decoder([row], abandoned)
        size, unknown = self._network.config.vocab_size, self._vocabulary.tokenizer.unk_token_id

        def read(tokens: list[int]) -> torch.Tensor:
            scores = decoder.read([[token if token < size else unknown for token in tokens]])[0]
            return torch.cat([scores, scores[unknown].expand(self._grammar_tokens.vocab_size - size)])

        text, count = constrained(prompt, self._grammar_tokens, [self._start], read)
        return Reply(text=text, input_tokens=len(row), output_tokens=count, cost=0.0)

    def _lay_out(self, *texts: str) -> list[int]:
        text = "\n\n".join(texts)
        if len(text) <= WINDOW * self._vocabulary.longest_token:
            row = [*self._vocabulary.plain(text), self._vocabulary.tokenizer.eos_token_id]
            if len(row) <= WINDOW:
                return row
        raise ModelError(Code.EVIDENCE_TOO_LONG, f"the request exceeds the model's {WINDOW:,} tokens")

    def _decoder(self, rows: list[list[int]], abandoned: Event) -> "_Decoder":
        return _Decoder(self._network, rows, abandoned)

    @cached_property
    def _grammar_tokens(self) -> LLTokenizer:
        return LLTokenizer(TokenizerWrapper(_Spelling(self._vocabulary, self._network.config.vocab_size)))


class _Decoder:
    """Encodes its rows at the first read, and keeps the result for the later ones."""

    def __init__(self, network: Network, rows: list[list[int]], abandoned: Event) -> None:
        self._network, self._rows, self._abandoned = network, rows, abandoned
        self._masks = padded([[1] * len(row) for row in rows])
        self._kept: dict[str, Any] = {}

    def read(self, tokens: list[list[int]]) -> torch.Tensor:
        inputs = {"decoder_input_ids": tokens, "attention_mask": self._masks}
        if not self._kept:
            inputs["input_ids"] = padded(self._rows)
        output = self._network.run(self._abandoned, inputs, use_cache=True, **self._kept)
        self._kept = {"encoder_outputs": (output.encoder_last_hidden_state,), "cache": output.cache}
        scores: torch.Tensor = output.logits[:, -1]
        return scores

    def step(self, going: list[int], tokens: list[int]) -> torch.Tensor:
        if len(going) < len(self._masks):
            self._masks = [self._masks[row] for row in going]
            self._kept["encoder_outputs"] = (self._kept["encoder_outputs"][0][going],)
            self._kept["cache"].reorder_cache(torch.tensor(going))
        return self.read([[token] for token in tokens])


class _Spelling:
    """T5's pieces, for the grammar, with a further token for each byte that they lack, such as a brace.

    The model reads and scores those as its unknown token, which is how it met them in training.
    """

    bos_token_id = None

    def __init__(self, vocabulary: Vocabulary, size: int) -> None:
        tokenizer = vocabulary.tokenizer
        self.eos_token_id: int = tokenizer.eos_token_id
        self.special_token_ids = sorted({*tokenizer.all_special_ids, *range(len(tokenizer), size)})
        self.tokens = [f"<{index}>".encode() for index in range(size)]
        self._ids: dict[bytes, int] = {}
        special = set(self.special_token_ids)
        for piece, index in tokenizer.get_vocab().items():
            if index not in special:
                self.tokens[index] = piece.replace("▁", " ").encode()
                self._ids[self.tokens[index]] = index
        for byte in (bytes([value]) for value in range(0xFF)):
            if byte not in self._ids:
                self._ids[byte] = len(self.tokens)
                self.tokens.append(byte)
        self._longest = max(map(len, self._ids))

    def __call__(self, text: bytes) -> list[int]:
        """The longest piece first. T5's own tokenizer would put a space before the text."""
        tokens = []
        while text:
            piece = next(text[:end] for end in range(self._longest, 0, -1) if text[:end] in self._ids)
            tokens.append(self._ids[piece])
            text = text[len(piece) :]
        return tokens
