"""The routines for one token, against the plain ops that take several; and the caches of chats."""

import gc

import numpy as np
import pytest
from test_generation import PROMPT, save
from tiny_models import generated, load, reference_tokens

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor.pipelines import _generation
from pyweb_tensor.pipelines._loading import build


def random_model(kind="llama", dtype="float32", **changes):
    config = {"model_type": kind, "hidden_size": 96, "intermediate_size": 160, "vocab_size": 67}
    config |= {"num_hidden_layers": 2, "num_attention_heads": 6, "num_key_value_heads": 2}
    return build(config | {"max_position_embeddings": 2048} | changes, None, dtype)


@pytest.mark.parametrize(
    ("kind", "dtype", "changes", "tolerance"),
    [
        ("llama", "float32", {"head_dim": 24, "hidden_size": 2112, "mlp_bias": True}, 1e-4),
        ("llama", "float32", {"head_dim": 12, "hidden_size": 20, "hidden_act": "gelu"}, 1e-4),
        ("qwen3", "float16", {"vocab_size": 1101, "hidden_act": "relu"}, 0.02),
        ("mistral", "bfloat16", {"sliding_window": 700}, 0.15),
        ("qwen2", "q4", {}, 0.02),
        ("gpt2", "q8", {}, 0.02),
    ],
)
def test_one_token_gets_the_logits_of_several(kind, dtype, changes, tolerance):
    model, rng = random_model(kind, dtype, **changes), np.random.default_rng(0)
    ids = pw.tensor([5, 9], pw.int32)
    step = pw.jit(lambda at, cache: model.logits(model(ids[:1], at, cache)))
    filled = [rng.normal(0, 2, x.shape) for x in model.new_cache(1100)]
    for at in (0, 1, 300, 511, 512, 1098):
        one, several = ([pw.tensor(x, model.cache_dtype) for x in filled] for _ in range(2))
        expected = model.logits(model(ids, at, several)).numpy()[:1]
        np.testing.assert_allclose(step(at, one).numpy(), expected, atol=tolerance)
        found, wanted = (x[-1].astype(pw.float32).numpy() for x in (one, several))
        others = np.arange(1100) != at + 1
        np.testing.assert_allclose(found[others], wanted[others], atol=tolerance)


@pytest.mark.parametrize("dtype", ["float16", "q4"])
def test_a_layer_takes_five_dispatches_and_one_more_for_a_long_text(dtype):
    def dispatches(layers, at):
        model = random_model(dtype=dtype, num_hidden_layers=layers)
        cache, ids = model.new_cache(2048), pw.tensor([3], pw.int32)
        step = pw.jit(lambda at: model(ids, at, cache))
        for _ in range(3):
            before = pw.stats().dispatches
            pw.eval(step(at))
        return pw.stats().dispatches - before

    counts = [dispatches(2, at) - dispatches(1, at) for at in (100, 1500)]
    assert counts == [5, 6] if devices.default.kind == "webgpu" else counts[0] == counts[1]


def test_a_prompt_of_one_token_is_a_step(tmp_path):
    model, _ = save(tmp_path, "gpt2")
    decoder = load("text-generation", tmp_path)._decoder
    for token in (7, 40):
        generation = _generation.Generation(decoder, [token], 5)
        while not generation.is_done:
            run_blocking(generation.advance())
        assert generation.tokens == reference_tokens(model, [token], 5)
    assert (decoder.step.recordings, decoder.step.replays) == (1, 9)


@pytest.mark.parametrize(
    "settings", [{}, {"repetition_penalty": 3.0}, {"do_sample": True, "temperature": 2.0}]
)
def test_a_short_prompt_in_steps_gives_the_same_text(tmp_path, monkeypatch, settings):
    model, tokenizer = save(tmp_path, "llama")
    ids, texts, replays = tokenizer(PROMPT).input_ids, [], []
    for most in (len(ids) - 1, len(ids)):
        monkeypatch.setattr(_generation.Decoder, "max_stepped", most)
        generate = load("text-generation", tmp_path)
        texts.append(generated(generate, PROMPT, max_new_tokens=12, seed=1, **settings)[1])
        assert generate._decoder.step.recordings == 1
        replays.append(generate._decoder.step.replays)
    assert replays[1] - replays[0] == len(ids)
    assert texts[0] == texts[1]
    if not settings:
        assert texts[1] == reference_tokens(model, ids, 12)


def test_only_a_small_model_on_a_real_gpu_steps_through_prompts(monkeypatch):
    decoder = _generation.Decoder(random_model())
    matrices = 2 * 96 * (160 + 96 + 3 * 160) + 67 * 96
    found = []
    for is_software, allowed in [(True, 10**9), (False, 10**9), (False, 5 * matrices), (False, 1)]:
        monkeypatch.setattr(devices.default, "is_software", is_software)
        monkeypatch.setattr(_generation, "MAX_STEPPED_WEIGHTS", allowed)
        found.append(decoder.max_stepped)
    is_webgpu = devices.default.kind == "webgpu"
    assert found == ([1, _generation.MAX_STEPPED, 5, 1] if is_webgpu else [1] * 4)


def test_the_cache_starts_small_and_grows(tmp_path, monkeypatch):
    model, tokenizer = save(tmp_path, "llama")
    monkeypatch.setattr(_generation, "RESERVED", 8)
    stream = load("text-generation", tmp_path).stream(PROMPT, max_new_tokens=70)
    next(stream)
    assert len(stream._generation._state.cache[0]) == 64
    list(stream)
    assert stream.tokens == reference_tokens(model, tokenizer(PROMPT).input_ids, 70)


class Chats:
    """Answers that are checked against `transformers`, with the position that each starts from."""

    def __init__(self, folder):
        self.model, self.tokenizer = save(folder, "llama")
        self.generate = load("text-generation", folder)
        self.starts = []
        chats, find = self.generate._chats, self.generate._chats.find

        def noted(prompt):
            found = find(prompt)
            self.starts.append(len(found.tokens) if found else 0)
            return found

        chats.find = noted
        decoder, begin = self.generate._decoder, self.generate._decoder.begin

        def checked(ids, start, *others):
            assert start == self.starts[-1]
            begin(ids, start, *others)

        decoder.begin = checked

    def ids(self, chat):
        return self.tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_dict=False
        )

    def start_of(self, chat):
        tokens = generated(self.generate, chat, max_new_tokens=6)[1]
        assert tokens == reference_tokens(self.model, self.ids(chat), 6)
        return self.starts[-1]


def turns(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": x} for at, x in enumerate(texts)]


def test_a_turn_computes_only_what_is_new(tmp_path):
    chats = Chats(tmp_path)
    first, second = turns("one"), turns("one", "two", "a longer third turn")
    assert chats.start_of(first) == 0
    assert chats.start_of(second) >= len(chats.ids(first))
    assert chats.start_of(second) == len(chats.ids(second)) - 1
    edited = turns("one", "TWO", "a longer third turn")
    assert len(chats.ids(first)) <= chats.start_of(edited) <= len(chats.ids(first)) + 2
    assert chats.start_of(first) == len(chats.ids(first)) - 1


def test_chats_side_by_side_and_cancelled_ones_keep_their_caches(tmp_path):
    chats = Chats(tmp_path)
    left, right = turns("left"), turns("right")
    stream = chats.generate.stream(left, max_new_tokens=30)
    next(stream)
    chats.start_of(right)
    assert chats.start_of(turns("left", "a", "b")) >= len(chats.ids(left))
    assert chats.start_of(turns("right", "c", "d")) >= len(chats.ids(right))
    list(stream)
    assert stream.tokens == reference_tokens(chats.model, chats.ids(left), 30)


def test_old_chats_are_dropped(tmp_path):
    chats, sizes = Chats(tmp_path), []
    for text in "abcdef":
        chats.generate(turns(text), max_new_tokens=1)
        gc.collect()
        sizes.append(pw.stats().live_bytes)
    assert sizes[1] < sizes[2] == sizes[-1]


def test_a_cache_that_overflowed_is_not_used_again(tmp_path):
    chats = Chats(tmp_path)
    chats.start_of(turns("one"))
    gain = chats.generate._model.layers[0].attention_norm.weight
    sound = gain.numpy().copy()
    gain[...] = np.nan
    with pytest.raises(FloatingPointError):
        chats.generate(turns("one", "two", "three"))
    gain[...] = sound
    assert chats.start_of(turns("one", "two")) == 0
