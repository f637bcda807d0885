"""Hosted and served models, under their pydantic-ai names."""

import inspect
import re
from functools import partial
from typing import Any, cast

import httpx2
import msgspec
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest, ModelResponse, SystemPromptPart, UserPromptPart
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.models.decision import (
    ChoiceAnswer,
    ChoiceQuestion,
    DecisionAnswer,
    DecisionModel,
    DecisionModelSettings,
    DecisionQuestion,
    DecisionRequest,
    NoulAnswer,
    NoulQuestion,
)
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from demur.core.errors import ConfigurationError
from demur.core.findings import Code
from demur.judges.backends import remote_faults as faults
from demur.judges.backends.requests import (
    Backend,
    Choice,
    ModelError,
    Prompt,
    Proposition,
    Prose,
    Questionnaire,
    Reply,
    Request,
)

REASONING_TOKENS = 8192
"""Added to the output limit of a model whose hidden reasoning counts against it."""
MAX_QUESTIONS = 64
"""The most that every System One server takes in one request."""
NO_TIMEOUT = 86_400.0
"""The caller keeps the time. To these SDKs, None would mean their own default."""

_OUTPUT_NAME = "answer"
_VARIABLE = re.compile(r"\b[A-Z][A-Z_]{1,40}_(?:KEY|TOKEN|URL|ENDPOINT|VERSION|REGION|ID)\b")


def open_remote(spec: str) -> Backend:
    """Opens `provider:model` from that provider's usual environment variables. Sends nothing."""
    provider, _, name = spec.partition(":")
    if not provider or not name:
        raise ConfigurationError(f"unknown model {spec!r}: write provider:model, such as ollama:qwen3")
    try:
        infer_provider_class(provider)
    except ValueError:
        raise ConfigurationError(f"unknown model {spec!r}: there is no provider {provider!r}") from None
    except ImportError as error:
        extra = re.search(r"pydantic-ai-slim\[[\w,-]+\]", str(error))
        remedy = f"pip install '{extra[0]}'" if extra else "install it"
        raise ConfigurationError(f"model {spec!r} needs its provider's package: {remedy}") from None

    try:
        http = httpx2.AsyncClient(
            timeout=NO_TIMEOUT,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
            event_hooks={"response": [faults.refuse_redirect, faults.refuse_oversize]},
        )
        model = infer_model(spec, partial(_provider, http))
        address = _address(model)
    except Exception as error:
        # Each SDK has its own exceptions, and their text may quote a key or a URL that holds one.
        variable = _VARIABLE.search(str(error))
        remedy = f"set {variable[0]}" if variable else "check its key, and its http(s):// base URL"
        raise ConfigurationError(f"model {spec!r} is not configured: {remedy}") from None

    if isinstance(model, DecisionModel):
        http.event_hooks["response"].append(faults.refuse_truncation)
    return _Remote(model, http, provider, f"{provider} {address} {name}")


def _provider(http: httpx2.AsyncClient, name: str) -> Provider[Any]:
    if name == "typesafe":
        from pydantic_ai.providers.typesafe import TypeSafeProvider
        from typesafe_sdk import AsyncTypeSafeClient

        # The SDK would compress wherever zstd is installed, and self-hosted servers cannot read that.
        return TypeSafeProvider(typesafe_client=AsyncTypeSafeClient(http_client=http, compression=False))
    provider: Any = infer_provider_class(name)
    if name.startswith("gateway/") or "http_client" not in inspect.signature(provider).parameters:
        return infer_provider(name)
    return cast(Provider[Any], provider(http_client=http))


def _address(model: Model) -> str:
    """The base URL, less the parts that may hold a credential."""
    url = httpx2.URL(model.base_url or "")
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("not an HTTP URL")
    return str(url.copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/")


class _Remote:
    def __init__(self, model: Model, http: httpx2.AsyncClient, provider: str, identity: str):
        self.identity = identity
        self._model = model
        self._http = http
        self._is_ollama = provider == "ollama"
        if provider in ("openai", "openai-chat", "openai-responses", "vllm"):
            http.event_hooks["response"].append(self._recognise_ollama)
        self._settings: dict[str, Any] = {"timeout": NO_TIMEOUT}
        if "max_retries" not in model.unsupported_settings:
            self._settings["max_retries"] = 0
        if provider in ("openai", "openai-responses"):
            self._settings["openai_store"] = False  # The Responses API keeps requests unless told not to.

    def serves(self, kind: type[Request]) -> bool:
        return (kind is Questionnaire) == isinstance(self._model, DecisionModel)

    async def call(self, request: Request) -> Reply:
        if not self.serves(type(request)):
            raise ModelError(Code.MODEL_REQUEST_REJECTED, "this model does not take that kind of request")
        try:
            if isinstance(request, Questionnaire):
                return await _decide(cast(DecisionModel[Any], self._model), request, self._settings)
            return await self._write(request)
        except Exception as error:
            # The cause is dropped so that no traceback shows the server's words.
            raise faults.classify(error) from None

    async def close(self) -> None:
        await self._http.aclose()

    async def _recognise_ollama(self, response: httpx2.Response) -> None:
        """Ollama may be reached as any server of chat completions, but it signs its replies."""
        self._is_ollama = self._is_ollama or b'"fp_ollama"' in await response.aread()

    async def _write(self, request: Prompt | Prose) -> Reply:
        native = self._model.profile.get("supports_json_schema_output", False)
        if isinstance(request, Prompt):
            message, parameters = (
                f"{request.state}\n\n{request.task}",
                _held_to(request.schema, native=native),
            )
        else:
            message, parameters = request.task, ModelRequestParameters()
        settings = self._settings | _sampling(self._model, request.max_tokens)

        async def send(text: str, **changes: int) -> ModelResponse:
            return await model_request(
                self._model,
                [ModelRequest([SystemPromptPart(request.system), UserPromptPart(text)])],
                model_settings=cast(ModelSettings, settings | changes),
                model_request_parameters=parameters,
                instrument=False,
            )

        async def count_with(padding: str) -> int:
            return (await send(message + padding, max_tokens=1)).usage.input_tokens

        response = await send(message)
        try:
            if self._is_ollama:
                await faults.refuse_cut_prompt(request.system + message, response, count_with)
            if response.finish_reason == "content_filter":
                raise ModelError(Code.MODEL_REFUSED, "the model or its content filter declined")
            text = _json(response, native=native) if isinstance(request, Prompt) else _prose(response)
            return _metered(response, text=text, cut=response.finish_reason == "length")
        except ModelError as error:
            error.billed = _metered(response)
            raise


def _held_to(schema: dict[str, Any], *, native: bool) -> ModelRequestParameters:
    """A model with no `native` way to follow a schema answers through a tool."""
    if native:
        output = OutputObjectDefinition(schema, name=_OUTPUT_NAME, strict=True)
        return ModelRequestParameters(output_mode="native", output_object=output)
    tool = ToolDefinition(
        name=_OUTPUT_NAME, description="Give your answer.", parameters_json_schema=schema, kind="output"
    )
    return ModelRequestParameters(output_mode="tool", output_tools=[tool], allow_text_output=False)


def _json(response: ModelResponse, *, native: bool) -> str:
    if response.finish_reason in ("length", "error"):
        raise ModelError(Code.INVALID_REPLY, "the output was cut off")
    text = (response.text or "") if native else _tool_arguments(response)
    try:
        msgspec.json.decode(text)
    except msgspec.DecodeError:
        raise ModelError(Code.INVALID_REPLY, "the output is not JSON") from None
    return text


def _prose(response: ModelResponse) -> str:
    if response.finish_reason == "error":
        raise ModelError(Code.INVALID_REPLY, "the output was cut off")
    if not (text := (response.text or "").strip()):
        raise ModelError(Code.INVALID_REPLY, "the reply is empty")
    return text


def _sampling(model: Model, max_tokens: int) -> dict[str, Any]:
    profile = model.profile
    if profile.get("thinking_enabled_by_default") or profile.get("thinking_always_enabled"):
        return {"max_tokens": max_tokens + REASONING_TOKENS}  # These reject a temperature.
    # On a self-hosted server the chat template decides whether a model reasons. vLLM counts
    # the output limit against the context, so there only models known to reason get the room.
    if model.system == "ollama" or (model.system == "vllm" and profile.get("supports_thinking")):
        max_tokens += REASONING_TOKENS
    if model.system == "anthropic" or profile.get("anthropic_disallows_sampling_settings"):
        return {"max_tokens": max_tokens}  # Anthropic's current API version takes no temperature.
    return {"max_tokens": max_tokens, "temperature": 0}


def _tool_arguments(response: ModelResponse) -> str:
    if [call.tool_name for call in response.tool_calls] != [_OUTPUT_NAME]:
        raise ModelError(Code.INVALID_REPLY, "the model did not give exactly one answer")
    arguments = response.tool_calls[0].args
    return arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()


async def _decide(model: DecisionModel[Any], request: Questionnaire, settings: dict[str, Any]) -> Reply:
    questions = list(request.questions.items())
    answers: dict[str, float | dict[str, float]] = {}
    usage, version = RequestUsage(), model.model_name
    for start in range(0, len(questions), MAX_QUESTIONS):
        asked = dict(questions[start : start + MAX_QUESTIONS])
        response = await model.decide(
            DecisionRequest(state=request.state, questions={key: _question(asked[key]) for key in asked}),
            cast(DecisionModelSettings, settings),
        )
        if response.answers.keys() != asked.keys():
            raise ModelError(Code.INVALID_REPLY, "the answers do not match the questions")
        answers |= {key: _probabilities(asked[key], response.answers[key]) for key in asked}
        usage, version = usage + response.usage, response.model_name
    total = ModelResponse(
        [], usage=usage, model_name=version, provider_name=model.system, provider_url=model.base_url
    )
    return _metered(total, answers=answers)


def _question(question: Proposition | Choice) -> DecisionQuestion:
    if isinstance(question, Proposition):
        return NoulQuestion(instructions=question.statement)
    return ChoiceQuestion(instructions=question.question, criteria=dict(question.options))


def _probabilities(question: Proposition | Choice, answer: DecisionAnswer) -> float | dict[str, float]:
    """Never `confidence`: each server defines it differently, and none as the chance of being right."""
    match question, answer:
        case Proposition(), NoulAnswer(noul=probability):
            return probability
        case Choice(options=options), ChoiceAnswer(probabilities=given) if given.keys() == options.keys():
            return {label: given[label] for label in options}
    raise ModelError(Code.INVALID_REPLY, "an answer does not fit its question")


def _metered(response: ModelResponse, **content: Any) -> Reply:
    usage = response.usage
    try:
        # A reply that reports no usage was not free.
        cost = float(response.cost().total_price) if usage.input_tokens else None
    except (LookupError, ValueError):
        cost = None
    return Reply(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens, cost=cost, **content)
