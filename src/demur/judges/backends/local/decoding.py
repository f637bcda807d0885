"""Writes with any model that scores the next token: JSON held to a schema, or a batch of prose."""

from collections.abc import Callable, Sequence
from threading import Event

import torch
from llguidance import LLMatcher, LLTokenizer

from demur.core.findings import Code
from demur.judges.backends.local.network import Network
from demur.judges.backends.local.prompts import Vocabulary
from demur.judges.backends.requests import ModelError, Prompt, Prose, Reply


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


def in_batches(
    requests: Sequence[Prose],
    lay_out: Callable[[Prose], list[int]],
    network: Network,
    vocabulary: Vocabulary,
    abandoned: Event,
    batch_tokens: int,
) -> list[Reply | ModelError]:
    """A request that `lay_out` refuses does not fail the others."""
    outcomes: dict[int, Reply | ModelError] = {}
    rows: dict[int, list[int]] = {}
    for index, request in enumerate(requests):
        try:
            rows[index] = lay_out(request)
        except ModelError as error:
            outcomes[index] = error
    order = sorted(rows, key=lambda index: -len(rows[index]))
    while order:
        size = max(1, batch_tokens // (len(rows[order[0]]) + max(requests[at].max_tokens for at in order)))
        batch, order = order[:size], order[size:]
        limits, end = [requests[index].max_tokens for index in batch], vocabulary.tokenizer.eos_token_id
        written = network.generate(abandoned, [rows[index] for index in batch], limits, end)
        for index, limit, tokens in zip(batch, limits, written, strict=True):
            text, count = vocabulary.tokenizer.decode(tokens, skip_special_tokens=True).strip(), len(tokens)
            reply = Reply(
                text=text, cut=count == limit, input_tokens=len(rows[index]), output_tokens=count, cost=0.0
            )
            outcomes[index] = reply if text else _empty(reply)
    return [outcomes[index] for index in range(len(requests))]


def _empty(reply: Reply) -> ModelError:
    error = ModelError(Code.INVALID_REPLY, "the reply is empty")
    error.billed = reply
    return error
