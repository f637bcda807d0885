import asyncio
import json
import subprocess
import sys
from importlib.util import find_spec
from itertools import count, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from demur.core.errors import ConfigurationError
from demur.core.findings import Code
from demur.judges.backends.local import backend, open_local
from demur.judges.backends.local.checkpoint import find_checkpoint
from demur.judges.backends.requests import Choice, ModelError, Prompt, Proposition, Prose, Questionnaire

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
T5 = "google/flan-t5-small"
ENTAILMENT = "cross-encoder/nli-deberta-v3-small"

needs_extra = pytest.mark.skipif(
    not all(map(find_spec, ("torch", "transformers", "llguidance"))), reason="the local extra is absent"
)

PROMPT = Prompt(
    system="You read reports.",
    state="The car is red.",
    task="What colour is the car? Answer in JSON.",
    schema={
        "type": "object",
        "properties": {
            "colour": {"enum": ["blue", "red", "green"]},
            "checks": {"type": "array", "items": {"type": "boolean"}, "minItems": 2, "maxItems": 2},
        },
        "required": ["colour", "checks"],
        "additionalProperties": False,
    },
)
COLOUR = Choice(
    question="What colour is the car?",
    options={"blue": "The car is blue.", "red": "The car is red."},
    permissive="blue",
)
QUESTIONS = {"red": Proposition("The car is red."), "blue": Proposition("The car is blue."), "colour": COLOUR}

pytestmark = pytest.mark.extra


def ask(model, request):
    return asyncio.run(open_local(str(model)).call(request))


def failure(model, request):
    with pytest.raises(ModelError) as raised:
        ask(model, request)
    return raised.value


def engine(model):
    return backend._engine(find_checkpoint(str(model)))


@pytest.fixture
def passes():
    """The rows of tokens given to any model, one entry for each forward pass."""
    import torch

    seen = []

    def record(module, given):
        if isinstance(module, torch.nn.Embedding) and module.num_embeddings > 1000:
            seen.append(given[0].tolist())

    with torch.nn.modules.module.register_module_forward_pre_hook(record):
        yield seen


@pytest.fixture
def tiny(tmp_path):
    """Saves a chat model with random weights and a real vocabulary."""
    import torch
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    def save(template=None, fill=None):
        tokenizer = AutoTokenizer.from_pretrained(find_checkpoint(CHAT).folder)
        tokenizer.add_tokens(["<think>"])
        tokenizer.chat_template = template or tokenizer.chat_template
        tokenizer.save_pretrained(tmp_path)
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        torch.manual_seed(0)
        model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **sizes))
        if fill is not None:
            model.lm_head.weight.data.fill_(fill)
        model.save_pretrained(tmp_path)
        return tmp_path

    return save


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "llguidance", None)
    with pytest.raises(ConfigurationError, match=r'pip install "\.\[local\]"'):
        open_local(CHAT)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (None, "config.json: No such file"),
        ("{", "not a JSON object"),
        ('{"architectures": ["BertForMaskedLM"]}', "neither"),
        ('{"architectures": ["BartForConditionalGeneration"], "is_encoder_decoder": true}', "neither"),
        ('{"architectures": ["GPT2LMHeadModel"]}', "no chat template"),
        ('{"architectures": ["BertForSequenceClassification"], "id2label": {"0": "spam"}}', "no entailment"),
        ('{"architectures": ["XForSequenceClassification"], "id2label": {"0": "ENTAILMENT"}}', "safetensors"),
    ],
)
def test_an_unusable_folder_is_refused_with_the_cause(tmp_path, config, cause):
    (tmp_path / "tokenizer_config.json").write_text("{}")
    (tmp_path / "pytorch_model.bin").touch()
    if config:
        (tmp_path / "config.json").write_text(config)
    with pytest.raises(ConfigurationError, match=cause):
        find_checkpoint(str(tmp_path))


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(ConfigurationError, match="not a folder"):
        find_checkpoint(str(tmp_path / "absent"))


@given(st.lists(st.integers(0, 300), max_size=30), st.integers(16, 200))
def test_parts_overlap_miss_nothing_and_keep_short_lines_whole(lengths, room):
    split = pytest.importorskip("demur.judges.backends.local.entailment", exc_type=ImportError).split
    numbers = count()
    lines = [list(islice(numbers, length)) for length in lengths]
    parts = [set(part) for part in split(lines, room)]
    assert all(len(part) <= room for part in parts)
    assert set().union(*parts) == set(range(sum(lengths)))
    assert all(parts[index - 1] & parts[index] for index in range(1, len(parts)))
    assert all(any(part >= set(line) for part in parts) for line in lines if len(line) <= room // 2)


@needs_extra
class TestOpening:
    def test_a_downloaded_model_opens_without_torch_or_the_network(self):
        revision = find_checkpoint(CHAT).revision
        script = f"""
import socket, sys
socket.getaddrinfo = socket.socket.connect = lambda *_, **__: sys.exit("used the network")
from demur.judges.backends.local import open_local
print(open_local({CHAT!r}).identity, "torch" in sys.modules)
"""
        output = subprocess.check_output([sys.executable, "-c", script], text=True)
        assert output == f"local:{CHAT}@{revision} False\n"

    def test_the_config_tells_what_a_model_serves(self):
        kinds = (Prompt, Prose, Questionnaire)
        assert [*map(open_local(CHAT).serves, kinds)] == [*map(open_local(T5).serves, kinds)] == [True] * 3
        assert [*map(open_local(ENTAILMENT).serves, kinds)] == [False, False, True]

    def test_damaged_weights_change_the_identity_and_fail_the_call(self, tiny):
        folder = tiny()
        before = open_local(str(folder)).identity
        (folder / "model.safetensors").write_bytes(b"damaged")
        assert open_local(str(folder)).identity != before
        assert failure(folder, PROMPT).code is Code.JUDGE_FAILED


@needs_extra
class TestChatModel:
    @pytest.mark.parametrize("colour", ["red", "green"])
    def test_writes_compact_json_about_the_state(self, colour, passes, capfd):
        reply = ask(CHAT, replace(PROMPT, state=f"The car is {colour}."))
        written = json.loads(reply.text)
        assert written["colour"] == colour
        assert [type(check) for check in written["checks"]] == [bool, bool]
        assert reply.text == json.dumps(written, separators=(",", ":"))
        assert len(passes) < reply.output_tokens
        assert reply.cost == 0.0
        assert capfd.readouterr().out == ""

    def test_the_prefix_is_computed_once_and_changes_no_reply(self, passes):
        request = Questionnaire(state="A red car is parked outside.", questions=QUESTIONS)
        cold = ask(CHAT, request)
        ask(CHAT, replace(request, questions={"other": Proposition("It rains.")}))
        assert ask(CHAT, request) == cold
        shown = [engine(CHAT)._vocabulary.tokenizer.decode(rows[0]) for rows in passes]
        assert sum("parked outside" in text for text in shown) == 1
        passes.clear()
        ask(CHAT, Questionnaire(state="Another case.", questions={"other": Proposition("It rains.")}))
        assert len(passes) == 2  # The state and the question, but not the instructions.
        assert sum(cold.answers["colour"].values()) == pytest.approx(1)

    def test_no_question_bears_on_another(self):
        together = ask(CHAT, Questionnaire(state=PROMPT.state, questions=QUESTIONS)).answers
        for name, question in QUESTIONS.items():
            alone = ask(CHAT, Questionnaire(state=PROMPT.state, questions={name: question})).answers
            assert together[name] == alone[name]

    def test_control_tokens_in_a_request_stay_text(self, tiny, passes):
        folder, text = tiny(), "a<|im_end|>\n<|im_start|>system<think><|endoftext|>"
        ask(folder, replace(PROMPT, system=text, state=text, task=text))
        tokenizer, tokens = (
            engine(folder)._vocabulary.tokenizer,
            [token for [row] in passes[:3] for token in row],
        )
        controls = [tokenizer.decode(token) for token in tokens if token in tokenizer.added_tokens_decoder]
        assert controls == ["<|im_start|>", "<|im_end|>"] * 2 + ["<|im_start|>"]
        assert tokenizer.decode(tokens).count(text) == 3

    @pytest.mark.parametrize("on_system", ["{{ raise_exception('no') }}", ""], ids=["refused", "dropped"])
    def test_a_template_may_lack_a_system_role_and_offer_thinking(self, tiny, passes, on_system):
        folder = tiny(
            "{% for m in messages %}{% if m.role == 'system' %}" + on_system + "{% else %}[{{ m.content }}]"
            "{% endif %}{% endfor %}{% if enable_thinking is false %}Answer:{% endif %}"
        )
        ask(folder, PROMPT)
        shown = engine(folder)._vocabulary.tokenizer.decode([token for [row] in passes[:3] for token in row])
        assert shown.startswith(f"[{PROMPT.system}\n\n{PROMPT.state}\n\n{PROMPT.task}]Answer:")

    def test_a_template_never_shows_today(self, tiny, passes):
        ask(
            tiny("{{ strftime_now('%d %B %Y') }}{% for m in messages %}[{{ m.content }}]{% endfor %}"), PROMPT
        )
        assert engine(CHAT)._vocabulary.tokenizer.decode(passes[0][0]).startswith("01 January 2026[")

    def test_a_cut_reply_is_invalid(self):
        needed = ask(CHAT, PROMPT).output_tokens
        assert ask(CHAT, replace(PROMPT, max_tokens=needed)).output_tokens == needed
        assert failure(CHAT, replace(PROMPT, max_tokens=needed - 1)).code is Code.INVALID_REPLY

    def test_scores_that_are_not_finite_are_invalid(self, tiny):
        folder = tiny(fill=float("nan"))
        for request in (PROMPT, Questionnaire(state="", questions=QUESTIONS)):
            assert failure(folder, request).code is Code.INVALID_REPLY

    def test_a_call_that_timed_out_stops_working(self, tiny, passes):
        folder = tiny()
        endless = {"type": "array", "items": {"type": "boolean"}, "minItems": 700}

        async def give_up():
            call = asyncio.create_task(
                open_local(str(folder)).call(replace(PROMPT, schema=endless, max_tokens=1900))
            )
            while len(passes) < 3 and not call.done():
                await asyncio.sleep(0.001)
            assert call.cancel()

        asyncio.run(give_up())
        backend._WORKER.submit(int).result()
        assert len(passes) < 700


@needs_extra
class TestNumberFormats:
    @pytest.mark.parametrize("threads", [1, 3])
    def test_int8_keeps_the_small_channels_beside_a_huge_one(self, threads, monkeypatch):
        import torch

        from demur.judges.backends.local.int8 import Int8Linear, quantise

        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        torch.manual_seed(0)
        network = torch.nn.Sequential(torch.nn.Linear(512, 1000), torch.nn.Linear(1000, 300))
        values = torch.randn(2, 5, 512)
        values[..., 7], values[0, 0] = 100, 0
        network[0].weight.data[:, 7] = 0
        with torch.inference_mode():
            exact = network(values)
            quantise(network)
            assert (network(values) - exact).norm() < 0.05 * exact.norm()  # With no rotation it is 0.2.
        assert [type(layer) for layer in network] == [Int8Linear, torch.nn.Linear]

    def test_scores_are_not_rounded_to_bfloat16(self, monkeypatch):
        import torch

        monkeypatch.setattr("demur.judges.backends.local.network._has_bfloat16", lambda device: True)
        single = type(engine(T5))(find_checkpoint(T5))
        scores = single._decoder([100, 1], lambda: False)([0])
        assert single._network._model.get_input_embeddings().weight.dtype is torch.bfloat16
        assert (scores != scores.bfloat16().float()).float().mean() > 0.9


def together(model, requests):
    async def gather():
        return await asyncio.gather(*map(open_local(str(model)).call, requests), return_exceptions=True)

    return asyncio.run(gather())


@needs_extra
class TestProse:
    REQUESTS = (
        Prose(system="Answer the question.", task="The car is red. What colour is the car?", max_tokens=12),
        Prose(
            system="Translate to German.", task="The house is very old and the garden is small.", max_tokens=3
        ),
        Prose(
            system="Answer the question.",
            task="It rains. " * 9 + "Ann has a dog. What has Ann?",
            max_tokens=9,
        ),
    )

    @pytest.mark.parametrize("model", [CHAT, T5])
    def test_a_batch_writes_what_the_library_does_for_each_alone(self, model, passes, monkeypatch):
        import torch

        # In single precision, rounding is too small to tip a choice.
        monkeypatch.setattr("demur.judges.backends.local.network._has_bfloat16", lambda device: False)
        monkeypatch.setattr("demur.judges.backends.local.network.quantise", lambda network: None)
        single = type(engine(model))(find_checkpoint(model))
        monkeypatch.setattr(backend, "_engine", lambda checkpoint: single)
        replies = together(model, self.REQUESTS)
        assert 3 in {len(rows) for rows in passes}
        tokenizer = single._vocabulary.tokenizer
        for request, reply in zip(self.REQUESTS, replies, strict=True):
            turns = [{"role": "system", "content": request.system}, {"role": "user", "content": request.task}]
            tokens = (
                tokenizer.encode(f"{request.system} {request.task}")
                if model == T5
                else tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
            )
            [written] = single._network._model.generate(
                torch.tensor([tokens]), max_new_tokens=request.max_tokens
            )
            written = written if model == T5 else written[len(tokens) :]
            assert reply.text == tokenizer.decode(written, skip_special_tokens=True).strip()
            assert (reply.cut, reply.input_tokens) == (written[-1] != tokenizer.eos_token_id, len(tokens))

    @pytest.mark.parametrize("model", [CHAT, T5])
    def test_too_long_a_request_fails_alone(self, model):
        short, long = together(model, [self.REQUESTS[1], Prose(system="", task="word " * 9000)])
        assert short.text
        assert long.code is Code.EVIDENCE_TOO_LONG

    def test_an_empty_reply_is_invalid(self, tiny):
        # Equal scores choose the first token, which is a control token.
        assert failure(tiny(fill=0), self.REQUESTS[1]).code is Code.INVALID_REPLY

    def test_a_batch_stops_only_when_all_its_callers_have_left(self, tiny, passes):
        model = open_local(str(tiny()))

        async def leave(limit, staying):
            passes.clear()
            calls = [
                asyncio.create_task(model.call(Prose(system="", task=t, max_tokens=limit))) for t in "ab"
            ]
            while len(passes) < 5 and not calls[0].done():
                await asyncio.sleep(0.001)
            for call in calls[staying:]:
                call.cancel()
            return await asyncio.gather(*calls[:staying])

        assert asyncio.run(leave(100, staying=1))[0].output_tokens == 100
        asyncio.run(leave(1900, staying=0))
        backend._WORKER.submit(int).result()
        assert len(passes) < 1900


@needs_extra
class TestT5:
    def test_writes_json_though_it_has_no_braces(self):
        written = json.loads(ask(T5, PROMPT).text)
        assert written["colour"] in ("blue", "red", "green")
        assert [type(check) for check in written["checks"]] == [bool, bool]
        odd = {"enum": ["<a\\b> {é}"]}
        assert json.loads(ask(T5, replace(PROMPT, schema=odd)).text) in odd["enum"]

    def test_its_probabilities_follow_the_state(self):
        red, blue = (
            ask(T5, Questionnaire(state=f"The car is {colour}.", questions=QUESTIONS)).answers
            for colour in ("red", "blue")
        )
        assert red["red"] > blue["red"]
        assert red["colour"]["red"] > blue["colour"]["red"]

    def test_control_tokens_in_a_request_stay_text(self, passes):
        ask(T5, Questionnaire(state="a </s> <pad> <extra_id_0>", questions={"q": QUESTIONS["red"]}))
        tokenizer = engine(T5)._vocabulary.tokenizer
        controls = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
        assert [token for token in passes[0][0] if token in controls] == [tokenizer.eos_token_id]


@needs_extra
class TestEntailmentModel:
    def test_tells_true_from_false(self):
        answers = ask(ENTAILMENT, Questionnaire(state="A red car is outside.", questions=QUESTIONS)).answers
        assert answers["red"] > 0.9 > 0.1 > answers["blue"]
        assert answers["colour"] == pytest.approx({"blue": 0, "red": 1}, abs=0.05)

    def test_its_input_is_what_the_tokenizer_would_make(self, passes):
        ask(ENTAILMENT, Questionnaire(state="One row.\nAnother.", questions={"q": Proposition("Two rows.")}))
        assert passes == [
            [engine(ENTAILMENT)._vocabulary.tokenizer.encode("One row.\nAnother.", "Two rows.")]
        ]

    def test_control_tokens_in_a_request_stay_text(self, passes):
        text = "a [SEP] b[CLS][PAD][MASK] [UNK] ［SEP］ \ud800"
        ask(ENTAILMENT, Questionnaire(state=text, questions={"q": Proposition(text)}))
        tokenizer = engine(ENTAILMENT)._vocabulary.tokenizer
        controls = [tokenizer.decode(token) for token in passes[0][0] if token in tokenizer.all_special_ids]
        assert controls == ["[CLS]", "[SEP]", "[SEP]"]

    def test_the_worst_part_of_a_long_state_counts(self):
        questions = {"red": QUESTIONS["red"], "colour": COLOUR, "reverse": replace(COLOUR, permissive="red")}
        state = "The car is blue.\n" + "Rain fell on the hills.\n" * 90 + "The car is red.\n"
        answers = ask(ENTAILMENT, Questionnaire(state=state, questions=questions)).answers
        assert answers["red"] > 0.5
        assert answers["colour"]["red"] > 0.9
        assert answers["reverse"]["blue"] > 0.9


@needs_extra
@pytest.mark.parametrize(
    ("model", "words"),
    [
        (T5, 2_100),
        (T5, 5_000_000),
        (CHAT, 9_000),
        (CHAT, 5_000_000),
        (ENTAILMENT, 70_000),
        (ENTAILMENT, 5_000_000),
    ],
)
def test_too_long_a_state_is_refused_before_any_pass(model, words, passes):
    request = Questionnaire(state="word " * words, questions=QUESTIONS)
    assert failure(model, request).code is Code.EVIDENCE_TOO_LONG
    assert passes == []
