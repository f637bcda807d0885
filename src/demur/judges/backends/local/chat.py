"""Lays a request out in a model's chat template."""

import re
from contextlib import suppress

from jinja2 import TemplateError

from demur.core.findings import Code
from demur.judges.backends.local.vocabulary import Vocabulary
from demur.judges.backends.requests import ModelError

_SYSTEM, _USER = "DEMUR_SYSTEM_TEXT", "DEMUR_USER_TEXT"


class Chat:
    """The template is rendered once, round placeholders, so a request's text never passes through it."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        pieces = []
        with suppress(TemplateError):
            pieces = self._render(system=_SYSTEM, user=_USER)
        if len(pieces) != 3:  # The template refuses a system message, or drops it.
            pieces = self._render(user=f"{_SYSTEM}\n\n{_USER}")
        if len(pieces) != 3:
            raise ModelError(Code.JUDGE_FAILED, "the model's chat template does not show each message once")
        self._opening, self._between, self._closing = map(vocabulary.markup, pieces)

    def prefix(self, system: str, state: str) -> list[int]:
        plain = self._vocabulary.plain
        return self._opening + plain(system) + self._between + plain(state)

    def suffix(self, task: str) -> list[int]:
        return self._vocabulary.plain(task) + self._closing

    def _render(self, **messages: str) -> list[str]:
        text = self._vocabulary.tokenizer.apply_chat_template(
            [{"role": role, "content": content} for role, content in messages.items()],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            thinking=False,
        )
        return re.split(f"{_SYSTEM}|{_USER}", text)
