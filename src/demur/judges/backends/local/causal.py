"""A chat model: prose, JSON by constrained decoding, and probabilities from the scores of the next token."""

from copy import deepcopy
from functools import cached_property
from typing import Any

import llguidance.hf
import torch
from llguidance import LLTokenizer
from transformers import AutoModelForCausalLM

from demur.core.findings import Code
from demur.judges.backends.local.checkpoint import ModelCheckpoint
from demur.judges.backends.local.network import Abandoned, padded
from demur.judges.backends.local.prompts import EXAMINER, Chat, answer_from, worded
from demur.judges.backends.local.writer import Writer, constrained
from demur.judges.backends.requests import ModelError, Prompt, Prose, Questionnaire, Reply

_KEPT_TOKENS = 16_384
"""Prefixes beyond the last two are kept up to this total, since concurrent cases take turns."""


class CausalEngine(Writer):
    _batch_tokens = 16_384  # Each question in a batch needs its own copy of the prefix.

    def __init__(self, checkpoint: ModelCheckpoint) -> None:
        super().__init__(checkpoint, AutoModelForCausalLM)
        self._chat = Chat(self._vocabulary)
        self._config = self._network.config.get_text_config()
        self._window: int = (
            getattr(self._config, "max_position_embeddings", None)
            or self._vocabulary.tokenizer.model_max_length
        )
        self._prefixes: dict[tuple[int, ...], Any] = {}

    def write(self, prompt: Prompt, abandoned: Abandoned) -> Reply:
        prefix, (suffix,) = self._lay_out(prompt.system, prompt.state, [prompt.task], prompt.max_tokens)
        cache = self._after(prefix, abandoned)

        def read(unread: list[int]) -> torch.Tensor:
            inputs = {"input_ids": [unread]}
            output = self._network.run(abandoned, inputs, cache=cache, use_cache=True, logits_to_keep=1)
            scores: torch.Tensor = output.logits[0, -1]
            return scores

        text, count = constrained(prompt, self._grammar_tokens, suffix, read)
        return Reply(text=text, input_tokens=len(prefix + suffix), output_tokens=count, cost=0.0)

    def answer(self, questionnaire: Questionnaire, abandoned: Abandoned) -> Reply:
        if not (questions := questionnaire.questions):
            return Reply(cost=0.0)
        prefix, suffixes = self._lay_out(EXAMINER, questionnaire.state, [*map(worded, questions.values())], 1)
        size = max(1, self._batch_tokens // (len(prefix) + max(map(len, suffixes))))
        scores: list[torch.Tensor] = []
        for start in range(0, len(suffixes), size):
            scores += self._next_token_scores(prefix, suffixes[start : start + size], abandoned)
        answers = {
            name: answer_from(question, row, self._vocabulary)
            for (name, question), row in zip(questions.items(), scores, strict=True)
        }
        return Reply(answers=answers, input_tokens=len(prefix) + sum(map(len, suffixes)), cost=0.0)

    def _next_token_scores(
        self, prefix: list[int], suffixes: list[list[int]], abandoned: Abandoned
    ) -> list[torch.Tensor]:
        cache = self._after(prefix, abandoned)
        cache.reorder_cache(torch.zeros(len(suffixes), dtype=torch.long))
        ends = sorted({len(suffix) - 1 for suffix in suffixes})
        # Padding follows the position that is read, so a causal model never sees it.
        inputs: dict[str, list[Any]] = {"input_ids": padded(suffixes), "logits_to_keep": ends}
        logits = self._network.run(abandoned, inputs, cache=cache, use_cache=True).logits
        return [logits[row, ends.index(len(suffix) - 1)] for row, suffix in enumerate(suffixes)]

    def _prose_row(self, request: Prose) -> list[int]:
        prefix, (suffix,) = self._lay_out(request.system, None, [request.task], request.max_tokens)
        return prefix + suffix

    def _lay_out(
        self, system: str, state: str | None, tasks: list[str], reply_tokens: int
    ) -> tuple[list[int], list[list[int]]]:
        characters = len(system) + len(state or "") + max(map(len, tasks))
        if characters <= self._window * self._vocabulary.longest_token:
            prefix = self._chat.prefix(system, state or "")
            suffixes = [self._chat.suffix(task if state is None else f"\n\n{task}") for task in tasks]
            if len(prefix) + max(map(len, suffixes)) + reply_tokens <= self._window:
                return prefix, suffixes
        raise ModelError(
            Code.EVIDENCE_TOO_LONG, f"the request and its reply exceed the model's {self._window:,} tokens"
        )

    def _after(self, prefix: list[int], abandoned: Abandoned) -> Any:
        """A private key-value cache. The prefix is always a pass of its own, so reuse changes no reply."""
        key = tuple(prefix)
        cache = self._prefixes.pop(key, None)
        if cache is None:
            output = self._network.run(abandoned, {"input_ids": [prefix]}, use_cache=True, logits_to_keep=1)
            cache = output.cache
        self._prefixes[key] = cache
        while len(self._prefixes) > 2 and sum(map(len, self._prefixes)) > _KEPT_TOKENS:
            del self._prefixes[next(iter(self._prefixes))]
        return deepcopy(cache)

    @cached_property
    def _grammar_tokens(self) -> LLTokenizer:
        tokenizer = self._vocabulary.tokenizer
        return llguidance.hf.from_tokenizer(tokenizer, n_vocab=max(self._config.vocab_size, len(tokenizer)))
