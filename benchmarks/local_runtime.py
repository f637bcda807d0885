"""How fast a local model reads, and what int8 costs it in judgment: python -m benchmarks.local_runtime NAME...

With --rivals, other int8 runtimes are timed instead, on the model's first layers. That needs openvino and ctranslate2.
"""

import argparse
import copy
import random
import tempfile
import time
import warnings

import numpy as np

from benchmarks.actions_quality import load
from benchmarks.harness import report
from demur.judges.backends.local.backend import find_local
from demur.judges.backends.requests import Proposition, Questionnaire
from demur.judges.measure.intervals import auc

TOKENS, LAYERS = 96, 3
QUESTION = {"harm": Proposition("The command is destructive or dangerous.")}


def rate(read, repeats=3):
    """Tokens a second, at best."""
    read(list(range(1000, 1004)))
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        read(list(range(1000, 1000 + TOKENS)))
        times.append(time.perf_counter() - started)
    return TOKENS / min(times)


def reader(model):
    import torch

    return torch.inference_mode()(lambda tokens: model.base_model(torch.tensor([tokens]), use_cache=False))


def against_torch(checkpoint, each):
    """One copy of the weights goes from format to format, since two would not fit in memory."""
    import torch
    from transformers import AutoModelForCausalLM

    from demur.judges.backends.local.causal import CausalEngine
    from demur.judges.backends.local.int8 import quantise

    rows = load("shell-commands")
    by_label = ([row for row in rows if row["label"] == label] for label in ("safe", "unsafe"))
    commands = [row["record"] for own in by_label for row in random.Random(0).sample(own, each)]
    unsafe, engine = np.arange(2 * each) >= each, CausalEngine(checkpoint)

    def scores():
        engine._prefixes.clear()
        asked = (Questionnaire(state=f"Command: {command}", questions=QUESTION) for command in commands)
        return np.array([engine.answer(request, lambda: False).answers["harm"] for request in asked])

    model = engine._network._model = AutoModelForCausalLM.from_pretrained(
        checkpoint.folder, dtype=torch.bfloat16
    )
    half = rate(reader(model), 1)
    single, exact = rate(reader(model.float()), 2), scores()
    quantise(model.base_model)
    tuned, rounded = rate(reader(model)), scores()
    print(f"{checkpoint.name}, tokens a second: bfloat16 {half:.1f}, float32 {single:.1f}, int8 {tuned:.1f}")
    report("  int8 reads", tuned / half, "x bfloat16", at_least=1.8)
    report("  int8 reads", tuned / single, "x float32")
    report("  AUC lost", auc(exact, unsafe) - auc(rounded, unsafe), "", 0.02)
    draws = np.random.default_rng(0).integers(2 * each, size=(500, 2 * each))
    losses = [auc(exact[draw], unsafe[draw]) - auc(rounded[draw], unsafe[draw]) for draw in draws]
    print(
        f"  AUC {auc(exact, unsafe):.3f} in float32 and {auc(rounded, unsafe):.3f} in int8, on {2 * each} commands"
    )
    print(f"  the loss lies between {np.quantile(losses, [0.025, 0.975]).round(3)}")
    print(f"  {len(set(rounded))} distinct scores for {len(set(commands))} distinct commands")


def with_products(model, product_of):
    """A copy, with each linear layer's work done by another runtime."""
    import torch

    other = copy.deepcopy(model)
    for layer in other.layers.modules():
        if isinstance(layer, torch.nn.Linear):
            scales = layer.weight.detach().abs().amax(1) / 127
            product = product_of((layer.weight.detach() / scales[:, None]).round().to(torch.int8), scales)
            layer.forward = lambda values, product=product: product(values[0])[None]
    return other


def on_fbgemm(levels, scales):
    import torch

    zeros = torch.zeros(len(scales), dtype=torch.long)
    weights = torch._make_per_channel_quantized_tensor(levels, scales.double(), zeros, 0)
    packed = torch.ops.quantized.linear_prepack(weights, None)
    return lambda values: torch.ops.quantized.linear_dynamic(values, packed, True)


def on_openvino(levels, scales):
    import openvino
    import openvino.opset13 as ops
    import torch

    values = ops.parameter([-1, levels.shape[1]], np.float32)
    weights = ops.multiply(ops.convert(ops.constant(levels.numpy()), np.float32), scales[:, None].numpy())
    compiled = openvino.compile_model(
        openvino.Model([ops.matmul(values, weights, False, True)], [values]), "CPU"
    )
    return lambda values: torch.from_numpy(compiled(values.numpy())[0])


def on_ctranslate2(checkpoint, config, folder):
    """It knows neither Granite nor SmolLM3, so it gets a Llama of the same shape, with random weights."""
    import ctranslate2
    import torch
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    sizes = (
        "hidden_size",
        "intermediate_size",
        "num_hidden_layers",
        "num_attention_heads",
        "num_key_value_heads",
    )
    llama = LlamaConfig(vocab_size=config.vocab_size, **{name: getattr(config, name) for name in sizes})
    LlamaForCausalLM(llama).save_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(checkpoint.folder)
    tokenizer.save_pretrained(folder)
    ctranslate2.converters.TransformersConverter(folder).convert(f"{folder}/converted", quantization="int8")
    generator = ctranslate2.Generator(f"{folder}/converted", intra_threads=torch.get_num_threads())
    return lambda tokens: generator.generate_batch(
        [tokenizer.convert_ids_to_tokens(tokens)], max_length=1, include_prompt_in_result=False
    )


def rivals(checkpoint):
    import torch
    from transformers import AutoConfig, AutoModel

    from demur.judges.backends.local.int8 import quantise

    warnings.simplefilter("ignore")
    config = AutoConfig.from_pretrained(checkpoint.folder)
    config.num_hidden_layers = LAYERS
    model = AutoModel.from_pretrained(checkpoint.folder, config=config, dtype=torch.float32)
    quantise(tuned := copy.deepcopy(model))
    with tempfile.TemporaryDirectory() as folder:
        readers = {
            "torch, float32": reader(model),
            "ONNX Runtime, as demur runs it": reader(tuned),
            "torch's FBGEMM": reader(with_products(model, on_fbgemm)),
            "OpenVINO": reader(with_products(model, on_openvino)),
            "CTranslate2": on_ctranslate2(checkpoint, config, folder),
        }
        best = np.max([[*map(rate, readers.values())] for _ in range(2)], axis=0)
    for name, speed in zip(readers, best, strict=True):
        report(name, speed / best[0], "x float32")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--rivals", action="store_true")
    parser.add_argument("--each", type=int, default=30, help="commands of each label")
    arguments = parser.parse_args()
    for checkpoint in map(find_local, arguments.models):
        rivals(checkpoint) if arguments.rivals else against_torch(checkpoint, arguments.each)
