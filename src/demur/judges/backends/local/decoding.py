"""Writes with any model that scores the next token: JSON held to a schema, or a batch of prose."""

from collections.abc import Callable, Container, Sequence
from typing import TypeVar

import torch
from llguidance import LLMatcher, LLTokenizer

from demur.core.findings import Code
from demur.judges.backends.local.vocabulary import Vocabulary
from demur.judges.backends.requests import ModelError, Prompt, Prose, Reply

Row = TypeVar("Row")
Step = Callable[[list[int], list[int]], torch.Tensor]
"""Takes which of the last step's rows go on, and the token that each wrote. Gives their next scores."""
Draft = tuple[list[int], bool]
"""The tokens written, and whether they ran into the limit."""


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


def greedy(scores: torch.Tensor, step: Step, limits: list[int], stops: Container[int]) -> list[Draft]:
    """A row leaves the batch when it ends."""
    written: list[list[int]] = [[] for _ in limits]
    cut = [False] * len(limits)
    rows = list(range(len(limits)))
    while True:
        going = []
        for place, (row, token) in enumerate(zip(rows, scores.argmax(1).tolist(), strict=True)):
            if token not in stops:
                written[row].append(token)
                cut[row] = len(written[row]) >= limits[row]
                going += [] if cut[row] else [place]
        if not going:
            return list(zip(written, cut, strict=True))
        rows = [rows[place] for place in going]
        scores = step(going, [written[row][-1] for row in rows])


def in_batches(
    requests: Sequence[Prose],
    lay_out: Callable[[Prose], tuple[int, Row]],
    write: Callable[[list[Row], list[int]], list[Draft]],
    vocabulary: Vocabulary,
    batch_tokens: int,
) -> list[Reply | ModelError]:
    """`lay_out` gives a request's length and tokens. One that it refuses does not fail the others."""
    outcomes: dict[int, Reply | ModelError] = {}
    lengths: dict[int, int] = {}
    rows: dict[int, Row] = {}
    for index, request in enumerate(requests):
        try:
            lengths[index], rows[index] = lay_out(request)
        except ModelError as error:
            outcomes[index] = error
    order = sorted(rows, key=lambda index: -lengths[index])
    while order:
        size = max(
            1, batch_tokens // (lengths[order[0]] + max(requests[index].max_tokens for index in order))
        )
        batch, order = order[:size], order[size:]
        drafts = write([rows[index] for index in batch], [requests[index].max_tokens for index in batch])
        for index, (tokens, cut) in zip(batch, drafts, strict=True):
            text = vocabulary.tokenizer.decode(tokens, skip_special_tokens=True).strip()
            reply = Reply(
                text=text, cut=cut, input_tokens=lengths[index], output_tokens=len(tokens), cost=0.0
            )
            outcomes[index] = reply if text else _empty(reply)
    return [outcomes[index] for index in range(len(requests))]


def _empty(reply: Reply) -> ModelError:
    error = ModelError(Code.INVALID_REPLY, "the reply is empty")
    error.billed = reply
    return error
