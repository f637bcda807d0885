"""What went wrong with a remote call, in our own words: a server's may quote evidence or a key."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import cast

import httpx2
import msgspec
from pydantic_ai import exceptions
from pydantic_ai.messages import ModelResponse

from demur.core.findings import Code
from demur.judges.backends.requests import ModelError

MAX_REPLY_BYTES = 4 * 2**20

# The wordings that pydantic-ai does not already recognise on every route.
_TOO_LONG = (
    "max_tokens_exceeded",
    "kev_truncate_states",
    "state exceeds",
    "too long",
    "too many tokens",
    "context length",
    "context size",
    "context window",
    "maximum model length",
)
_FILTERED = ("content_filter", "content_policy", "content filtering", "invalid_prompt", "cyber_policy")
_HINTS = {
    401: "check the API key",
    403: "the API key may not use this model",
    404: "check the model's name and the base URL",
    501: "the server cannot use this model in this way",
}
_FEWEST_KEPT = 1024
"""Ollama's cut leaves at least half of the context, and the smallest default context is 2,048 tokens."""
_BYTES_A_TOKEN = 4
_PADDING = " padding"


def classify(error: BaseException) -> ModelError:
    cause: BaseException | None = error
    while cause is not None:  # The SDKs wrap what our response hooks raise.
        if isinstance(cause, ModelError):
            return cause
        cause = cause.__cause__

    status = error.status_code if isinstance(error, exceptions.ModelHTTPError) else None

    def fault(code: Code, detail: str, *, transient: bool = False) -> ModelError:
        wait = error.retry_after if transient and isinstance(error, exceptions.ModelAPIError) else None
        detail = f"HTTP {status}, {detail}" if status else detail
        return ModelError(code, detail, transient=transient, retry_after=wait)

    said = _said(error) if status in (400, 422) else ""
    if isinstance(error, exceptions.ModelQuotaExceededError):
        return fault(Code.MODEL_RATE_LIMITED, "the quota or credit is used up")
    if isinstance(error, exceptions.ModelRateLimitError):
        return fault(Code.MODEL_RATE_LIMITED, "too many requests", transient=True)
    if isinstance(error, exceptions.ContentFilterError) or any(words in said for words in _FILTERED):
        return fault(Code.MODEL_REFUSED, "the model or its content filter declined")
    if (
        isinstance(error, exceptions.ModelContextWindowExceededError)
        or status == 413
        or any(words in said for words in _TOO_LONG)
    ):
        return fault(Code.EVIDENCE_TOO_LONG, "more than the model can read")
    if status in _HINTS:
        return fault(Code.MODEL_REQUEST_REJECTED, _HINTS[status])
    if isinstance(error, exceptions.ModelUnavailableError | exceptions.ModelServerError) or status == 408:
        return fault(Code.MODEL_UNAVAILABLE, "the server failed or is overloaded", transient=True)
    if isinstance(error, exceptions.ModelConnectionError | httpx2.TransportError):
        return fault(Code.MODEL_UNAVAILABLE, "the connection failed", transient=True)
    if status or isinstance(error, exceptions.ModelRequestRejectedError):
        return fault(Code.MODEL_REQUEST_REJECTED, "check that the model and server take this kind of request")
    if isinstance(error, exceptions.UserError | UnicodeEncodeError):
        return fault(Code.MODEL_REQUEST_REJECTED, "the request could not be sent")
    # The SDKs parse leniently, so a body of the wrong shape can raise anything.
    return fault(Code.INVALID_REPLY, "the reply is malformed or does not fit the request")


def _said(error: BaseException) -> str:
    body = getattr(error, "body", None)
    if isinstance(body, dict) and isinstance(problems := body.get("detail"), list):
        # A schema failure echoes the input, and evidence must not choose the finding.
        body = [problem.get("msg") for problem in problems if isinstance(problem, dict)]
    return str(body).lower()


async def refuse_redirect(response: httpx2.Response) -> None:
    """Evidence goes to the configured address and no other."""
    if response.is_redirect:
        detail = f"HTTP {response.status_code}, a redirect: check the base URL"
        raise ModelError(Code.MODEL_REQUEST_REJECTED, detail)


async def refuse_oversize(response: httpx2.Response) -> None:
    response.stream = _Capped(cast(httpx2.AsyncByteStream, response.stream))


class _Capped(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream):
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > MAX_REPLY_BYTES:
                raise ModelError(Code.INVALID_REPLY, f"the reply is over {MAX_REPLY_BYTES >> 20} MiB")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


class _Usage(msgspec.Struct):
    truncated: object = False


class _Flags(msgspec.Struct):
    truncated: object = False
    usage: _Usage | None = None


async def refuse_truncation(response: httpx2.Response) -> None:
    """Kev and Laya may answer about part of a state. They say so in flags that pydantic-ai drops."""
    if response.is_success:
        try:
            flags = msgspec.json.decode(await response.aread(), type=_Flags)
        except msgspec.DecodeError:
            raise ModelError(Code.INVALID_REPLY, "the reply is malformed") from None
        if flags.truncated or (flags.usage and flags.usage.truncated):
            raise ModelError(Code.EVIDENCE_TOO_LONG, "the server read only part of it")


async def refuse_cut_prompt(
    prompt: str, response: ModelResponse, count_with: Callable[[str], Awaitable[int]]
) -> None:
    """Ollama cuts a prompt to fit its context, and says nothing. Its count of the tokens that it read gives it away.

    `count_with` sends the prompt again with text added, and returns how many tokens the server read.
    No estimate of a prompt's tokens holds for every text and tokeniser. But a cut prompt counts the same however
    long it was, so the count grows only if the prompt fitted. It must grow by the length of the reply, since a
    reply that overflows the context pushes out the prompt's start too.
    """
    read, written = response.usage.input_tokens, max(response.usage.output_tokens, 1)
    if max(read, written) < _FEWEST_KEPT and len(prompt.encode()) <= read * _BYTES_A_TOKEN:
        return
    if await count_with(_PADDING * (written + 8)) < read + written:
        raise ModelError(Code.EVIDENCE_TOO_LONG, "Ollama read only part of it: raise OLLAMA_CONTEXT_LENGTH")
