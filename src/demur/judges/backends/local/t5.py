"""A sequence-to-sequence model of the T5 kind. It has no roles, so a request is one text."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from llguidance import LLTokenizer, TokenizerWrapper
from transformers import AutoModelForSeq2SeqLM

from demur.core.findings import Code
from demur.judges.backends.local.checkpoint import ModelCheckpoint
from demur.judges.backends.local.network import Abandoned
from demur.judges.backends.local.prompts import EXAMINER, Vocabulary, answer_from, worded
from demur.judges.backends.local.writer import Writer, constrained
from demur.judges.backends.requests import ModelError, Prompt, Prose, Questionnaire, Reply

WINDOW = 2048
"""T5's positions are relative, so the limit is ours: memory grows with the square of the input."""


class T5Engine(Writer):
    _batch_tokens = 8192

    def __init__(self, checkpoint: ModelCheckpoint) -> None:
        super().__init__(checkpoint, AutoModelForSeq2SeqLM)
        self._start: int = self._network.config.decoder_start_token_id

    def answer(self, questionnaire: Questionnaire, abandoned: Abandoned) -> Reply:
        questions = questionnaire.questions
        # The encoder reads in both directions, so questions cannot share the work on their state.
        rows = [self._lay_out(EXAMINER, questionnaire.state, worded(each)) for each in questions.values()]
        answers = {
            name: answer_from(question, self._decoder(row, abandoned)([self._start]), self._vocabulary)
            for (name, question), row in zip(questions.items(), rows, strict=True)
        }
        return Reply(answers=answers, input_tokens=sum(map(len, rows)), cost=0.0)

    def write(self, prompt: Prompt, abandoned: Abandoned) -> Reply:
        row = self._lay_out(prompt.system, prompt.state, prompt.task)
        decoder = self._decoder(row, abandoned)
        size, unknown = self._network.config.vocab_size, self._vocabulary.tokenizer.unk_token_id

        def read(tokens: list[int]) -> torch.Tensor:
            scores = decoder([token if token < size else unknown for token in tokens])
            return torch.cat([scores, scores[unknown].expand(self._grammar_tokens.vocab_size - size)])

        text, count = constrained(prompt, self._grammar_tokens, [self._start], read)
        return Reply(text=text, input_tokens=len(row), output_tokens=count, cost=0.0)

    def _prose_row(self, request: Prose) -> list[int]:
        return self._lay_out(request.system, request.task)

    def _lay_out(self, *texts: str) -> list[int]:
        text = "\n\n".join(texts)
        if len(text) <= WINDOW * self._vocabulary.longest_token:
            row = [*self._vocabulary.plain(text), self._vocabulary.tokenizer.eos_token_id]
            if len(row) <= WINDOW:
                return row
        raise ModelError(Code.EVIDENCE_TOO_LONG, f"the request exceeds the model's {WINDOW:,} tokens")

    def _decoder(self, row: list[int], abandoned: Abandoned) -> Callable[[list[int]], torch.Tensor]:
        """Takes more tokens, and gives the next scores. The row is encoded once, at the first call."""
        kept: dict[str, Any] = {}

        def read(tokens: list[int]) -> torch.Tensor:
            inputs = {"decoder_input_ids": [tokens]} | ({} if kept else {"input_ids": [row]})
            output = self._network.run(abandoned, inputs, use_cache=True, **kept)
            kept.update(encoder_outputs=(output.encoder_last_hidden_state,), cache=output.cache)
            scores: torch.Tensor = output.logits[0, -1]
            return scores

        return read

    @cached_property
    def _grammar_tokens(self) -> LLTokenizer:
        return LLTokenizer(TokenizerWrapper(_Spelling(self._vocabulary, self._network.config.vocab_size)))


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
