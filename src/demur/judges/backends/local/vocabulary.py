"""Turns text into tokens such that no text can become a control token."""

from copy import copy
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from demur.judges.backends.local.network import FROM_DISK


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(folder, **FROM_DISK)
        self.longest_token: int = max(map(len, self.tokenizer.get_vocab()))
        self._plain = copy(self.tokenizer.backend_tokenizer)
        self._plain.no_padding()
        self._plain.no_truncation()
        self._plain.encode_special_tokens = True
        # That switch misses markers not flagged as special, such as <think>, and those that a
        # SentencePiece vocabulary also holds as ordinary pieces, such as [SEP].
        self._controls = {
            index: token.content
            for index, token in self._plain.get_added_tokens_decoder().items()
            if token.content.strip(" \t\r\n▁")
        }

    def markup(self, text: str) -> list[int]:
        """For a template's own text only."""
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def plain(self, text: str) -> list[int]:
        text = text.encode(errors="backslashreplace").decode()
        encoding = self._plain.encode(text, add_special_tokens=False)
        unknown = self.tokenizer.unk_token_id
        tokens = []
        for token, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            marker = self._controls.get(token)
            if marker is None or (token == unknown and marker not in text[start:end]):
                tokens.append(token)
            else:
                tokens += [piece.id for letter in marker for piece in self._plain.model.tokenize(letter)]
        return tokens
