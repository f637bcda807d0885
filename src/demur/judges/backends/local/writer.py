"""Writes with any model that scores the next token: JSON held to a schema, or a batch of prose."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from llguidance import LLMatcher, LLTokenizer

from demur.core.findings import Code
from demur.judges.backends.local.checkpoint import ModelCheckpoint
from demur.judges.backends.local.network import Abandoned, Network
from demur.judges.backends.local.prompts import Vocabulary
from demur.judges.backends.requests import ModelError, Prompt, Prose, Questionnaire, Reply


class Writer(ABC):
    _batch_tokens: int
    """Bounds the memory of a batch."""

    def __init__(self, checkpoint: ModelCheckpoint, auto_class: Any) -> None:
        self._network = Network(checkpoint, auto_class)
        self._vocabulary = Vocabulary(checkpoint.folder)

    @abstractmethod
    def answer(self, questionnaire: Questionnaire, abandoned: Abandoned) -> Reply: ...

    @abstractmethod
    def write(self, prompt: Prompt, abandoned: Abandoned) -> Reply: ...

    @abstractmethod
    def _prose_row(self, request: Prose) -> list[int]: ...

    def compose(self, requests: Sequence[Prose], abandoned: Abandoned) -> list[Reply | ModelError]:
        """A request that is too long does not fail the others."""
        tokenizer = self._vocabulary.tokenizer
        outcomes: dict[int, Reply | ModelError] = {}
        rows: dict[int, list[int]] = {}
        for index, request in enumerate(requests):
            try:
                rows[index] = self._prose_row(request)
            except ModelError as error:
                outcomes[index] = error
        order = sorted(rows, key=lambda index: -len(rows[index]))
        while order:
            longest = len(rows[order[0]]) + max(requests[index].max_tokens for index in order)
            size = max(1, self._batch_tokens // longest)
            batch, order = order[:size], order[size:]
            limits, end = [requests[index].max_tokens for index in batch], tokenizer.eos_token_id
            written = self._network.generate(abandoned, [rows[index] for index in batch], limits, end)
            for index, limit, tokens in zip(batch, limits, written, strict=True):
                text = tokenizer.decode(tokens, skip_special_tokens=True).strip()
                outcomes[index] = _prose_reply(text, len(rows[index]), len(tokens), limit)
        return [outcomes[index] for index in range(len(requests))]


def _prose_reply(text: str, read: int, written: int, limit: int) -> Reply | ModelError:
    reply = Reply(text=text, cut=written == limit, input_tokens=read, output_tokens=written, cost=0.0)
    if text:
        return reply
    error = ModelError(Code.INVALID_REPLY, "the reply is empty")
    error.billed = reply
    return error


def constrained(
    prompt: Prompt, grammar_tokens: LLTokenizer, opening: list[int], read: Callable[[list[int]], torch.Tensor]
) -> tuple[str, int]:
    """The JSON and its count of tokens. `read` gives the model more tokens, and returns the next scores."""
    grammar = LLMatcher.grammar_from_json_schema(prompt.schema, overrides={"whitespace_flexible": False})
    matcher = LLMatcher(grammar_tokens, grammar, log_level=0)
    if matcher.is_error():
        raise ModelError(Code.JUDGE_FAILED, "the schema cannot be made into a grammar")
    written: list[int] = []
    unread = list(opening)
    while not matcher.is_stopped() and len(written) < prompt.max_tokens:
        # Tokens that the grammar forces cost no pass of their own: they join the next one.
        tokens = matcher.compute_ff_tokens()
        if not tokens:
            scores = read(unread)
            allowed = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
            tokens = [int(scores.masked_fill(allowed[: len(scores)] == 0, -torch.inf).argmax())]
            unread = []
        matcher.consume_tokens(tokens)
        written += tokens
        unread += tokens
    if matcher.is_error():
        raise ModelError(Code.INVALID_REPLY, "the reply could not be held to the schema")
    if not matcher.is_stopped() or len(written) > prompt.max_tokens:
        raise ModelError(Code.INVALID_REPLY, f"the reply was cut at {prompt.max_tokens} tokens")
    return grammar_tokens.decode_str([t for t in written if t != grammar_tokens.eos_token]), len(written)
