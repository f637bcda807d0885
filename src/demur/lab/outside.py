"""A user's own function or HTTP endpoint, as a judge."""

import asyncio
import hashlib
import importlib
import inspect
import json
import os
import reprlib
import runpy
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import httpx2

from demur.core.decision import Usage
from demur.core.errors import ConfigurationError
from demur.core.findings import Code
from demur.core.opinion import Disposition, JudgeInfo, Judgment, Role
from demur.judges.backends.requests import ModelError
from demur.judges.backends.spending import Meter
from demur.judges.models.model_judge import DISPOSITIONS, ModelInput, Objection, Opinion
from demur.judges.turns.runner import ModelRunner
from demur.settings import Settings

Ask = Callable[[dict[str, Any]], Any]


class OutsideJudge:
    """It gives first turns only."""

    def __init__(self, ask: Ask, timeout: float) -> None:
        self._ask, self._timeout = ask, timeout

    async def assess(self, model_input: ModelInput, order: Sequence[Disposition], meter: Meter) -> Opinion:
        question = question_about(model_input, order)
        meter.add(Usage(calls=1, cost_usd=None))
        try:
            async with asyncio.timeout(self._timeout):
                return _opinion(await in_background(self._ask, question))
        except TimeoutError:
            raise ModelError(Code.MODEL_TIMEOUT, f"no reply in {self._timeout:g} s") from None
        except SystemExit:  # Left alone, it would end the run with the judge's exit code, perhaps 0.
            raise ModelError(Code.JUDGE_FAILED, "it tried to exit") from None

    async def critique(
        self, model_input: ModelInput, judgments: Sequence[Judgment], meter: Meter
    ) -> list[Objection]:
        raise ModelError(Code.JUDGE_FAILED, "an outside judge gives first turns only")

    async def review(
        self, model_input: ModelInput, objections: Sequence[Objection], meter: Meter
    ) -> list[bool]:
        raise ModelError(Code.JUDGE_FAILED, "an outside judge gives first turns only")


def question_about(model_input: ModelInput, order: Sequence[Disposition]) -> dict[str, Any]:
    state = json.loads(model_input.state)
    return {
        "kind": state["kind"],
        "question": model_input.briefing.question,
        "evidence": [dict(zip(state["columns"], row, strict=True)) for row in state["evidence"]],
        "options": [each.value for each in order],
    }


async def in_background(ask: Ask, question: dict[str, Any]) -> Any:
    """On a daemon thread: in a pool, a call that hangs would block later calls, and then the exit."""
    answer: Future[Any] = Future()
    answer.set_running_or_notify_cancel()

    def work() -> None:
        try:
            answer.set_result(ask(question))
        except (Exception, SystemExit) as error:
            answer.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    reply = await asyncio.wrap_future(answer)
    return await reply if inspect.isawaitable(reply) else reply


def outside_runner(target: str, settings: Settings) -> ModelRunner:
    """`target` is a URL, `module:function` or `file.py:function`."""
    if target.startswith(("http://", "https://")):
        try:
            url = httpx2.URL(target)
        except httpx2.InvalidURL as error:
            raise ConfigurationError(f"--judge is not a valid URL: {error}") from error
        name, ask = f"{url.scheme}://{url.netloc.decode()}{url.path}", _endpoint(target, settings.timeout)
        version = hashlib.sha256(target.encode()).hexdigest()[:16]
    else:
        name, (ask, version) = target, load_function(target)
    info = JudgeInfo(judge=name, role=Role.DECISION, threshold=settings.pass_threshold)
    return ModelRunner(info, OutsideJudge(ask, settings.timeout), version)


def load_function(target: str) -> tuple[Ask, str]:
    """With a digest of its file, so that an edited judge is asked again."""
    place, _, name = target.rpartition(":")
    try:
        names = runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
        if not callable(names[name]):
            raise TypeError("it is not a function")
        return names[name], hashlib.sha256(Path(names["__file__"]).read_bytes()).hexdigest()[:16]
    except (Exception, SystemExit) as error:  # The user's code.
        raise ConfigurationError(
            f"cannot load {target} ({type(error).__name__}: {error}); give a URL, file.py:function or module:function"
        ) from error


def _endpoint(url: str, timeout: float) -> Ask:
    token = os.environ.get("DEMUR_JUDGE_TOKEN")
    headers = {"Authorization": f"Bearer {token}"} if token else {}

    def ask(question: dict[str, Any]) -> Any:
        try:
            reply = httpx2.post(url, json=question, headers=headers, timeout=timeout).raise_for_status()
        except httpx2.HTTPError as error:
            raise ModelError(Code.MODEL_UNAVAILABLE, type(error).__name__) from None
        try:
            return reply.json()
        except ValueError:
            raise _unusable(reply.text, "which is not JSON; send") from None

    return ask


def _opinion(answer: object) -> Opinion:
    """A disposition, or the probability of each."""
    if isinstance(answer, str) and answer in DISPOSITIONS:
        return Opinion(Disposition(answer))
    if isinstance(answer, dict) and answer.keys() == set(DISPOSITIONS):
        numbers = all(isinstance(each, int | float) and 0 <= each <= 1 for each in answer.values())
        if numbers and abs(sum(answer.values()) - 1) < 0.03:
            spread = {each.value: float(answer[each]) for each in DISPOSITIONS}
            return Opinion(max(reversed(DISPOSITIONS), key=spread.__getitem__), probabilities=spread)
    raise _unusable(answer, "and must return")


def _unusable(answer: object, remedy: str) -> ModelError:
    """The judge is the user's own, so its words may be shown, briefly and escaped."""
    options = ", ".join(f'"{each}"' for each in DISPOSITIONS)
    return ModelError(
        Code.INVALID_REPLY,
        f"it returned {reprlib.repr(answer)[:120]}, {remedy} one of {options}, "
        "or a probability for each of the four that add up to 1",
    )
