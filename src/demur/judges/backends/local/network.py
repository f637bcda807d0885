"""Loads a model's weights onto the best device, and runs them."""

from collections.abc import Callable
from functools import cached_property
from itertools import takewhile
from typing import Any

import torch
import transformers

from demur.core.findings import Code
from demur.judges.backends.local.checkpoint import ModelCheckpoint
from demur.judges.backends.local.int8 import quantise
from demur.judges.backends.requests import ModelError

transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call, unused-ignore]
transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call, unused-ignore]

FROM_DISK: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}

Abandoned = Callable[[], bool]
"""Whether nobody waits for the reply any longer."""


class Network:
    """The weights load at the first pass, so that refusing a request does not wait for them."""

    def __init__(self, checkpoint: ModelCheckpoint, auto_class: Any) -> None:
        self._checkpoint = checkpoint
        self._auto_class = auto_class
        self.config = transformers.AutoConfig.from_pretrained(checkpoint.folder, **FROM_DISK)
        self.device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")

    def run(self, abandoned: Abandoned, inputs: dict[str, list[Any]], **options: Any) -> Any:
        _refuse_if(abandoned)
        output = self._forward(inputs, **options)
        output.logits = _finite(output.logits.float().cpu())
        return output

    def hidden_states(self, inputs: dict[str, list[Any]]) -> list[torch.Tensor]:
        """The embeddings, then the output of each layer."""
        return [*map(_finite, self._forward(inputs, output_hidden_states=True).hidden_states)]

    def _forward(self, inputs: dict[str, list[Any]], **options: Any) -> Any:
        tensors = {name: torch.tensor(rows, device=self.device) for name, rows in inputs.items()}
        with torch.inference_mode():
            return self._model(**tensors, **options)

    def generate(
        self, abandoned: Abandoned, rows: list[list[int]], limits: list[int], end: int
    ) -> list[list[int]]:
        """The likeliest tokens after each row, up to its limit or an end token, which is left out."""
        own, width = self._model.generation_config.eos_token_id, max(map(len, rows))
        stops = [each for each in (end, *(own if isinstance(own, list) else [own])) if each is not None]
        start = 1 if self.config.is_encoder_decoder else width

        def is_done(written: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            _refuse_if(abandoned)
            return written.shape[1] - start >= torch.tensor(limits, device=self.device)

        tokens = torch.tensor([[-1] * (width - len(row)) + row for row in rows], device=self.device)
        output = self._model.generate(
            tokens.clamp(min=0),
            attention_mask=(tokens >= 0).long(),
            max_new_tokens=max(limits),
            do_sample=False,
            use_cache=True,
            eos_token_id=stops,
            pad_token_id=stops[0],
            logits_processor=[lambda _, scores: _finite(scores)],
            stopping_criteria=[is_done],
        )
        return [[*takewhile(lambda token: token not in stops, row[start:])] for row in output.tolist()]

    @cached_property
    def _model(self) -> Any:
        int8 = self.device.type == "cpu" and self._checkpoint.causal
        own = "auto" if int8 else torch.bfloat16 if _has_bfloat16(self.device) else torch.float32
        model, report = self._auto_class.from_pretrained(
            self._checkpoint.folder,
            config=self.config,
            dtype=own,
            use_safetensors=True,
            output_loading_info=True,
            **FROM_DISK,
        )
        if report["missing_keys"]:  # The library fills them with random numbers.
            raise ModelError(Code.JUDGE_FAILED, f"{self._checkpoint.name} lacks some of its weights")
        if int8:
            quantise(model.base_model)
            return model.float()
        _score_in_float32(model.to(self.device))
        return model


def _score_in_float32(model: Any) -> None:
    """bfloat16 rounds scores to steps as large as 0.125, so that options would tie."""
    if model.dtype is not torch.float32 and (layer := model.get_output_embeddings()) is not None:
        layer.weight = torch.nn.Parameter(layer.weight.float())  # A copy, as the input layer may share it.
        layer.float().register_forward_pre_hook(lambda _, inputs: inputs[0].float())


def _refuse_if(abandoned: Abandoned) -> None:
    if abandoned():
        raise ModelError(Code.JUDGE_FAILED, "the call was abandoned")


def _finite(scores: torch.Tensor) -> torch.Tensor:
    if not scores.isfinite().all():
        raise ModelError(Code.INVALID_REPLY, "the model's scores are not finite numbers")
    return scores


def padded(rows: list[list[int]], filler: int = 0) -> list[list[int]]:
    width = max(map(len, rows))
    return [row + [filler] * (width - len(row)) for row in rows]


def _has_bfloat16(device: torch.device) -> bool:
    """In hardware it is several times faster than float32. Emulated, it is far slower."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type != "cpu" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
