"""A chat model: prose, JSON by constrained decoding, and probabilities from the scores of the next token."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property, partial
from itertools import chain
from typing import Any

import llguidance.hf
import torch
from llguidance import LLTokenizer
from transformers import AutoModelForCausalLM, DynamicCache

from demur.core.findings import Code
from demur.judges.backends.local.checkpoint import ModelCheckpoint
from demur.judges.backends.local.network import Abandoned
from demur.judges.backends.local.prompts import EXAMINER, Chat, answer_from, worded
from demur.judges.backends.local.writer import Writer, constrained
from demur.judges.backends.requests import ModelError, Prompt, Prose, Questionnaire, Reply

Prefix = tuple[tuple[int, ...], ...]
"""The instructions, which all cases share, then the state, which all questions about one case share."""

_KEPT_TOKENS = 8192
"""Prefixes beyond the last three are kept up to this total, since concurrent cases take turns."""


class CausalEngine(Writer):
    _batch_tokens = 8192

    def __init__(self, checkpoint: ModelCheckpoint) -> None:
        super().__init__(checkpoint, AutoModelForCausalLM)
        self._chat = Chat(self._vocabulary)
        self._config = self._network.config.get_text_config()
        self._window: int = (
            getattr(self._config, "max_position_embeddings", None)
            or self._vocabulary.tokenizer.model_max_length
        )
        self._prefixes: dict[Prefix, Any] = {}

    def write(self, prompt: Prompt, abandoned: Abandoned) -> Reply:
        prefix, (suffix,) = self._lay_out(prompt.system, prompt.state, [prompt.task], prompt.max_tokens)
        read = partial(self._read, self._after(prefix, abandoned), abandoned=abandoned)
        text, count = constrained(prompt, self._grammar_tokens, suffix, read)
        return Reply(text=text, input_tokens=_length(*prefix, suffix), output_tokens=count, cost=0.0)

    def answer(self, questionnaire: Questionnaire, abandoned: Abandoned) -> Reply:
        if not (questions := questionnaire.questions):
            return Reply(cost=0.0)
        prefix, suffixes = self._lay_out(EXAMINER, questionnaire.state, [*map(worded, questions.values())], 1)
        # One at a time: in a batch, each would be padded to the longest and need its own copy of the prefix.
        scores = [self._read(self._after(prefix, abandoned), suffix, abandoned) for suffix in suffixes]
        answers = {
            name: answer_from(question, row, self._vocabulary)
            for (name, question), row in zip(questions.items(), scores, strict=True)
        }
        return Reply(answers=answers, input_tokens=_length(*prefix, *suffixes), cost=0.0)

    def _prose_row(self, request: Prose) -> list[int]:
        prefix, (suffix,) = self._lay_out(request.system, None, [request.task], request.max_tokens)
        return [*chain(*prefix, suffix)]

    def _lay_out(
        self, system: str, state: str | None, tasks: list[str], reply_tokens: int
    ) -> tuple[Prefix, list[list[int]]]:
        characters = len(system) + len(state or "") + max(map(len, tasks))
        if characters <= self._window * self._vocabulary.longest_token:
            parts = self._chat.opening(system), self._vocabulary.plain(state or "")
            prefix = tuple(tuple(part) for part in parts if part)
            suffixes = [self._chat.suffix(task if state is None else f"\n\n{task}") for task in tasks]
            if _length(*prefix) + max(map(len, suffixes)) + reply_tokens <= self._window:
                return prefix, suffixes
        raise ModelError(
            Code.EVIDENCE_TOO_LONG, f"the request and its reply exceed the model's {self._window:,} tokens"
        )

    def _after(self, prefix: Prefix, abandoned: Abandoned) -> Any:
        """A private key-value cache. Each part is always a pass of its own, so reuse changes no reply."""
        if not prefix:
            return DynamicCache(config=self._config)
        cache = self._prefixes.pop(prefix, None)
        if cache is None:
            cache = self._after(prefix[:-1], abandoned)
            self._read(cache, prefix[-1], abandoned)
        self._prefixes[prefix] = cache
        while len(self._prefixes) > 3 and sum(_length(*each) for each in self._prefixes) > _KEPT_TOKENS:
            del self._prefixes[next(iter(self._prefixes))]
        return deepcopy(cache)

    def _read(self, cache: Any, tokens: Sequence[int], abandoned: Abandoned) -> torch.Tensor:
        """Adds the tokens to the cache, and gives the scores of the next."""
        inputs = {"input_ids": [list(tokens)]}
        output = self._network.run(abandoned, inputs, cache=cache, use_cache=True, logits_to_keep=1)
        scores: torch.Tensor = output.logits[0, -1]
        return scores

    @cached_property
    def _grammar_tokens(self) -> LLTokenizer:
        tokenizer = self._vocabulary.tokenizer
        return llguidance.hf.from_tokenizer(tokenizer, n_vocab=max(self._config.vocab_size, len(tokenizer)))


def _length(*parts: Sequence[int]) -> int:
    return sum(map(len, parts))
