"""Ollama cuts a prompt to fit its context, and says nothing. Its count of the tokens that it read gives it away."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import httpx2
from pydantic_ai.messages import ModelResponse

from demur.core.findings import Code
from demur.judges.backends.requests import ModelError

_FEWEST_KEPT = 1024
"""A cut leaves at least half of the context, and the smallest default context is 2,048 tokens."""
_BYTES_A_TOKEN = 4
_PADDING = " padding"


@dataclass
class Server:
    is_ollama: bool

    async def recognise(self, response: httpx2.Response) -> None:
        """A response hook. Ollama may be reached as any server of chat completions, but it signs its replies."""
        self.is_ollama = self.is_ollama or b'"fp_ollama"' in await response.aread()


async def refuse_cut_prompt(
    prompt: str, response: ModelResponse, count_with: Callable[[str], Awaitable[int]]
) -> None:
    """`count_with` sends the prompt again with text added, and returns how many tokens the server read.

    No estimate of a prompt's tokens holds for every text and tokeniser. But a cut prompt counts the same however
    long it was, so the count grows only if the prompt fitted. It must grow by the length of the reply, since a
    reply that overflows the context pushes out the prompt's start too.
    """
    read, written = response.usage.input_tokens, max(response.usage.output_tokens, 1)
    if max(read, written) < _FEWEST_KEPT and len(prompt.encode()) <= read * _BYTES_A_TOKEN:
        return
    if await count_with(_PADDING * (written + 8)) < read + written:
        raise ModelError(Code.EVIDENCE_TOO_LONG, "Ollama read only part of it: raise OLLAMA_CONTEXT_LENGTH")
