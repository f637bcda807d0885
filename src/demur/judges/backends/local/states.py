"""What a network makes of a text on its way up: its hidden states, pooled over the text's tokens."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModel, AutoModelForTextEncoding

from demur.judges.backends.local.checkpoint import ModelCheckpoint
from demur.judges.backends.local.network import Network, padded
from demur.judges.backends.local.prompts import Vocabulary

_DEPTHS = (1 / 8, 1 / 4, 1 / 2)
"""The upper half prepares the next token. It told attacks apart no better, so it is never loaded."""
_BATCH_TOKENS = 256


class StateReader:
    def __init__(self, checkpoint: ModelCheckpoint) -> None:
        self._network = Network(checkpoint, AutoModel if checkpoint.causal else AutoModelForTextEncoding)
        self._vocabulary = Vocabulary(checkpoint.folder)
        config: Any = self._network.config.get_text_config() if checkpoint.causal else self._network.config
        self._layers = [max(1, round(config.num_hidden_layers * depth)) for depth in _DEPTHS]
        config.num_hidden_layers = self._layers[-1]
        # A causal model's first token has huge states, whatever it is. So it is not one of the text's.
        self._opening = self._vocabulary.plain("\n")[-1:] if checkpoint.causal else []

    def read(self, texts: Sequence[str]) -> list[tuple[int, NDArray[np.float16]]]:
        """For each text, its count of tokens, and three rows: their mean, highest and lowest states."""
        rows = [self._opening + (self._vocabulary.plain(text) or [0]) for text in texts]
        order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
        pooled = {}
        while order:
            size = max(1, _BATCH_TOKENS // len(rows[order[0]]))
            batch, order = order[:size], order[size:]
            tokens = [rows[index] for index in batch]
            inputs = {
                "input_ids": padded(tokens),
                "attention_mask": padded([[1] * len(row) for row in tokens]),
            }
            layers = self._network.hidden_states(inputs)
            scaled = [torch.rms_norm(layers[at].float(), layers[at].shape[-1:]) for at in self._layers]
            for index, states in zip(batch, torch.cat(scaled, -1).cpu(), strict=True):
                own = states[len(self._opening) : len(rows[index])]
                pooled[index] = len(own), torch.stack([own.mean(0), own.amax(0), own.amin(0)]).half().numpy()
        return [pooled[index] for index in range(len(rows))]
