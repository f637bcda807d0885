"""The OpenAI-compatible path against llama.cpp's real server, on loopback.

Needs `llama-server` on PATH and the `gguf` package. The model is converted here from its publisher's weights.
"""

import asyncio
import json
import shutil
import socket
import subprocess
import time
from pathlib import Path

import httpx2
import pytest
from huggingface_hub import hf_hub_download
from msgspec.structs import replace

from demur.core.findings import Code
from demur.judges.backends.remote import open_remote
from demur.judges.backends.requests import ModelError, Prompt

pytestmark = pytest.mark.extra

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "key-for-this-test"

# The prompt names no key and no label, so only an enforced schema can produce them.
PROMPT = Prompt(
    system="You audit security alerts.",
    state='{"event": "sshd: failed password for root"}',
    task="Write a poem about it.",
    schema={
        "type": "object",
        "properties": {
            "verdict": {"type": "string", "enum": ["hold_7", "close_9"]},
            "sure": {"type": "boolean"},
            "cites": {"type": "array", "items": {"enum": ["E1", "E2"]}, "minItems": 2, "maxItems": 3},
        },
        "required": ["verdict", "sure", "cites"],
        "additionalProperties": False,
    },
    max_tokens=200,
)


def convert(path):
    gguf = pytest.importorskip("gguf")
    load_file = pytest.importorskip("safetensors.torch").load_file
    config, tokenizer, chat = (
        json.loads(Path(hf_hub_download(MODEL, f"{name}.json")).read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates adjacent pairs; these weights pair the two halves of each head.
            tensor = tensor.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
        values = tensor.half() if tensor.ndim == 2 else tensor.float()
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    program = shutil.which("llama-server") or pytest.skip("llama.cpp's llama-server is not on PATH")
    folder = tmp_path_factory.mktemp("llama")
    weights, log = folder / "model.gguf", folder / "server.log"
    convert(weights)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --api-key {KEY} --ctx-size 1024 --parallel 1 --threads 1"
    with log.open("wb") as output:
        server = subprocess.Popen([program, "-m", weights, *options.split()], stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 60
        while not is_ready(f"http://127.0.0.1:{port}/health"):
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()
        weights.unlink()


def is_ready(url):
    try:
        return httpx2.get(url).is_success
    except httpx2.TransportError:
        return False


@pytest.fixture
def call(url, monkeypatch):
    def run(prompt, provider="openai-chat", key=KEY):
        for name in ("OPENAI", "VLLM", "OLLAMA"):
            monkeypatch.setenv(f"{name}_BASE_URL", url)
            monkeypatch.setenv(f"{name}_API_KEY", key)

        async def once():
            backend = open_remote(f"{provider}:{MODEL}")
            try:
                return await asyncio.wait_for(backend.call(prompt), 60)
            finally:
                await backend.close()

        return asyncio.run(once())

    return run


@pytest.mark.parametrize("provider", ["openai-chat", "vllm", "ollama"])
def test_the_schema_binds_the_output(call, provider):
    reply = call(PROMPT, provider)
    output = json.loads(reply.text)
    assert list(output) == ["verdict", "sure", "cites"]
    assert output["verdict"] in ("hold_7", "close_9")
    assert isinstance(output["sure"], bool)
    assert len(output["cites"]) in (2, 3)
    assert set(output["cites"]) <= {"E1", "E2"}
    assert reply.input_tokens > 20
    assert reply.output_tokens > 10
    assert reply.cost is None


@pytest.mark.parametrize(
    ("state", "city"), [("Anna lives in Paris.", "Paris"), ("Anna lives in Rome.", "Rome")]
)
def test_the_model_reads_the_state(call, state, city):
    schema = PROMPT.schema | {"properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
    prompt = Prompt(system="Answer in JSON.", state=state, task="Where does Anna live?", schema=schema)
    assert json.loads(call(prompt).text) == {"city": city}


@pytest.mark.parametrize(
    ("prompt", "key", "code", "detail"),
    [
        (replace(PROMPT, state="failed login " * 2000), KEY, Code.EVIDENCE_TOO_LONG, "HTTP 400"),
        (replace(PROMPT, max_tokens=3), KEY, Code.INVALID_REPLY, "cut off"),
        (PROMPT, "another-key", Code.MODEL_REQUEST_REJECTED, "HTTP 401, check the API key"),
    ],
    ids=["too long", "cut off", "wrong key"],
)
def test_the_servers_own_faults_are_recognised(call, prompt, key, code, detail):
    with pytest.raises(ModelError, match=detail) as caught:
        call(prompt, key=key)
    assert (caught.value.code, caught.value.transient) == (code, False)
