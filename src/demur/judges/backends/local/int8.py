"""Runs a network's large matrix products in 8-bit integers, on ONNX Runtime's kernels.

Only those products are replaced, so any architecture that transformers knows keeps working.
"""

import ctypes
import platform
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import onnx.parser
import onnxruntime
import scipy.linalg
import torch

_BLOCK = 64
_NARROWEST = 256
"""A smaller matrix gains nothing, and neither does a thread that is given fewer columns."""
_PRODUCT = """
<ir_version: 9, opset_import: ["" : 18, "com.microsoft" : 1]>
product (uint8[rows, {0}] levels) => (float[rows, {1}] result) <
    int8[{0}, {1}] weights = ["location": "memory"], float[{1}] scales = ["location": "memory"],
    float one = {{1}}, uint8 zero = {{128}}
> {{
    result = com.microsoft.MatMulIntegerToFloat(levels, weights, one, scales, zero)
}}
"""

# One pool for all: a session with threads of its own would start thousands for one model.
_THREADS = ThreadPoolExecutor(torch.get_num_threads(), thread_name_prefix="demur-int8")


def quantise(network: torch.nn.Module) -> None:
    """In place, a layer at a time, so that the whole network is never held in float32."""
    onnxruntime.disable_telemetry_events()
    for parent in [each for each in network.modules() if not isinstance(each, torch.nn.Linear)]:
        for name, layer in list(parent.named_children()):
            if (
                type(layer) is torch.nn.Linear
                and min(layer.weight.shape) >= _NARROWEST
                and layer.in_features % _BLOCK == 0
            ):
                setattr(parent, name, Int8Linear(layer))
    if platform.libc_ver()[0] == "glibc":  # It would keep the freed copies, as much again as the weights.
        ctypes.CDLL(None).malloc_trim(0)


class Int8Linear(torch.nn.Module):
    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self.bias = layer.bias
        threads = min(torch.get_num_threads(), layer.out_features // _NARROWEST)
        self._first, *self._others = map(_session, layer.weight.detach().chunk(threads))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        levels, scales = _levels(values.reshape(-1, values.shape[-1]))
        feed = {"levels": levels.add_(128.5).to(torch.uint8).numpy()}
        others = [_THREADS.submit(each.run, None, feed) for each in self._others]
        parts = self._first.run(None, feed) + [each.result()[0] for each in others]
        result = torch.from_numpy(np.hstack(parts) if others else parts[0]).mul_(scales)
        return (result if self.bias is None else result.add_(self.bias)).view(*values.shape[:-1], -1)


def _levels(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each row scaled to fill -127 to 127, and its scale.

    A few of a language model's channels are huge, and would round the rest to zero. Rotating both sides of a product
    spreads them out, and leaves the product as it was.
    """
    rotated = (rows.reshape(-1, _BLOCK) @ _rotation()).view(rows.shape)
    scales = rotated.abs().amax(1, keepdim=True).clamp_(min=1e-12).div_(127)
    return rotated.div_(scales), scales


@cache
def _rotation() -> torch.Tensor:
    return torch.from_numpy(scipy.linalg.hadamard(_BLOCK)).float().div_(_BLOCK**0.5)


def _session(rows: torch.Tensor) -> Any:
    weights, scales = torch.empty(rows.shape[::-1], dtype=torch.int8), torch.empty(len(rows))
    for start in range(0, len(rows), _BLOCK):  # Few enough to stay in the processor's cache.
        columns = slice(start, start + _BLOCK)
        levels, own = _levels(rows[columns].float())
        weights[:, columns], scales[columns] = levels.round_().T, own[:, 0]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # Each of hundreds of arenas would keep its largest result.
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(each.numpy()) for each in (weights, scales)]
    options.add_external_initializers(["weights", "scales"], values)
    graph = onnx.parser.parse_model(_PRODUCT.format(*weights.shape)).SerializeToString()
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
