import asyncio
import gc

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from tiny_models import (
    GPT2,
    LLAMA,
    TEMPLATE,
    edit,
    generated,
    load,
    reference_tokens,
    save_model,
    save_tokenizer,
)

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor.pipelines import _generation as decoding
from pyweb_tensor.pipelines._generation import OVERFLOWED, Sampling, choose

PROMPT = "Hello, wörld"
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
VARIANTS = {
    "gpt2": ("gpt2", GPT2),
    "gpt2-untied": (
        "gpt2",
        GPT2 | {"tie_word_embeddings": False, "scale_attn_by_inverse_layer_idx": True},
    ),
    "llama": ("llama", LLAMA),
    "llama3": ("llama", LLAMA | {"rope_parameters": LLAMA3, "tie_word_embeddings": True}),
    "llama-linear": (
        "llama",
        LLAMA
        | {
            "rope_parameters": {"rope_type": "linear", "factor": 2.0},
            "attention_bias": True,
            "mlp_bias": True,
        },
    ),
    "mistral": ("mistral", LLAMA | {"sliding_window": 5}),
    "qwen2": ("qwen2", LLAMA),
    "qwen3": ("qwen3", LLAMA),
}


def save(folder, variant="gpt2-untied", **changes):
    kind, settings = VARIANTS[variant]
    model = save_model(folder, transformers.AutoModelForCausalLM, kind, settings | changes)
    return model, save_tokenizer(folder, "<s> $A", chat_template=TEMPLATE)


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt2")
    model, tokenizer = save(folder)
    return load("text-generation", folder), model, tokenizer


def all_logits(model, ids):
    return model.logits(model(pw.tensor(ids), 0, model.new_cache(64))).numpy()


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits_and_greedy_text_match_transformers(tmp_path, variant):
    model, tokenizer = save(tmp_path, variant)
    generate = load("text-generation", tmp_path)
    ids = tokenizer(PROMPT).input_ids
    text, tokens = generated(generate, PROMPT, max_new_tokens=20)
    assert tokens == reference_tokens(model, ids, 20)
    assert PROMPT + text == tokenizer.decode(ids + tokens, skip_special_tokens=True)
    ids = (ids + tokens)[:16]
    expected = model(torch.tensor([ids])).logits[0].detach()
    np.testing.assert_allclose(all_logits(generate._model, ids), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("variant", "dtype", "tolerance"), [("gpt2", "float16", 0.03), ("llama", "bfloat16", 0.3)]
)
def test_half_precision_is_close_and_halves_the_cache(tmp_path, variant, dtype, tolerance):
    model, tokenizer = save(tmp_path, variant)
    generate = load("text-generation", tmp_path, dtype=dtype)
    ids = tokenizer(PROMPT).input_ids
    tokens = generated(generate, PROMPT, max_new_tokens=10)[1]
    logits = model(torch.tensor([ids + tokens])).logits[0, len(ids) - 1 : -1].detach().numpy()
    assert (logits.max(1) - logits[range(10), tokens]).max() < tolerance
    assert generate._model.new_cache(8)[0].dtype == dtype


def test_a_long_prompt_goes_in_pieces_and_the_last_position_ends_the_text(gpt2):
    generate, model, tokenizer = gpt2
    prompt = "".join(np.random.default_rng(0).choice(list("abcdefg "), 393))
    expected = reference_tokens(model, tokenizer(prompt).input_ids, 6)
    assert generated(generate, prompt)[1] == expected
    with pytest.raises(ValueError, match="401 tokens"):
        generate("x" * 400)


def test_the_end_token_and_the_penalty_follow_the_files(tmp_path):
    model, tokenizer = save(tmp_path)
    expected = reference_tokens(model, tokenizer(PROMPT).input_ids, 20, repetition_penalty=1.5)
    ends = {"eos_token_id": [2, expected[12]], "repetition_penalty": 1.5, "max_new_tokens": 20}
    edit(tmp_path / "generation_config.json", **ends)
    tokens = generated(load("text-generation", tmp_path), PROMPT)[1]
    assert tokens == expected[: expected.index(expected[12])]


def test_a_chat_goes_through_the_template(gpt2):
    generate, model, tokenizer = gpt2
    chat = [{"role": "user", "content": "<é> {{ 1 }}"}]
    ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    assert generated(generate, chat, max_new_tokens=8)[1] == reference_tokens(model, ids, 8)
    with pytest.raises(ValueError, match="no tools"):
        generate([{"role": "tool", "content": ""}])


def test_streams_can_be_awaited_side_by_side(gpt2):
    generate = gpt2[0]
    options = [{"max_new_tokens": 20, "temperature": 1.5, "seed": seed} for seed in (1, 2, 1)]

    async def streamed(option):
        pieces = []
        async for piece in generate.stream(PROMPT, **option):
            pieces.append(piece)
            await asyncio.sleep(0)
        return "".join(pieces)

    async def every():
        return await asyncio.gather(
            *map(streamed, options[:2]), generate.run_async(PROMPT, **options[2])
        )

    texts = asyncio.run(every())
    assert texts == [generate(PROMPT, **option) for option in options]
    assert texts[0] == texts[2] != texts[1]


@pytest.mark.parametrize(
    "settings",
    [
        {"top_k": 0},
        {"top_k": 3, "temperature": 2},
        {"top_p": 0.7, "top_k": 8},
        {"min_p": 0.2},
        {"top_p": 0},
    ],
    ids=str,
)
def test_sampling_has_the_distribution_that_transformers_gives(settings):
    logits = np.random.default_rng(0).normal(0, 1.5, 12).astype(np.float32)
    settings = Sampling(True, **settings).checked(12)
    warpers = [
        transformers.TemperatureLogitsWarper(settings.temperature),
        transformers.TopKLogitsWarper(settings.top_k),
        transformers.TopPLogitsWarper(settings.top_p),
        transformers.MinPLogitsWarper(settings.min_p),
    ]
    expected = transformers.LogitsProcessorList(warpers)(None, torch.tensor(logits[None])).softmax(
        1
    )
    draw, logits = pw.jit(choose), pw.tensor(logits)
    tokens = [int(draw(logits, settings, (at + 0.5) / 100, None)) for at in range(100)]
    np.testing.assert_allclose(np.bincount(tokens, minlength=12) / 100, expected[0], atol=0.0101)
    assert expected[0, tokens].min() > 0


@pytest.mark.parametrize("do_sample", [False, True])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_logits_that_are_not_finite_give_no_token(do_sample, bad):
    logits = pw.tensor([1.0] * 5 + [bad] + [2.0] * 6)
    assert int(choose(logits, Sampling(do_sample).checked(12), 0.5, None)) == OVERFLOWED


@pytest.mark.parametrize("options", [{}, {"top_p": 0.9, "repetition_penalty": 1.2}], ids=str)
@pytest.mark.parametrize(("round_seconds", "reads"), [(0, 148), (1e9, 7)])
def test_decoding_compiles_nothing_and_reads_only_tokens(
    gpt2, monkeypatch, options, round_seconds, reads
):
    monkeypatch.setattr(decoding, "ROUND_SECONDS", 0)
    stream = gpt2[0].stream(PROMPT, max_new_tokens=150, **options)
    advance = stream._generation.advance
    for _ in range(2):
        run_blocking(advance())
    monkeypatch.setattr(decoding, "ROUND_SECONDS", round_seconds)
    backend, sizes = devices.default, []
    read = backend.read

    def measured(ranges):
        sizes.append(sum(size for _, _, size in ranges))
        return read(ranges)

    monkeypatch.setattr(backend, "read", measured)
    before = pw.stats()
    list(stream)
    after = pw.stats()
    assert len(stream.tokens) == 150
    if not options:
        assert stream.tokens[:40] == reference_tokens(gpt2[1], gpt2[2](PROMPT).input_ids, 40)
    assert (after.compiles, after.host_fallbacks) == (before.compiles, before.host_fallbacks)
    assert after.readbacks - before.readbacks == reads
    assert sizes == [4 * decoding.RING_STEP * decoding.MAX_AHEAD] * reads


def test_memory_is_the_weights_the_cache_and_little_else(tmp_path):
    wide = {"hidden_size": 128, "intermediate_size": 384, "head_dim": 32, "num_hidden_layers": 6}
    model, _ = save(tmp_path, "llama", **wide)
    model.half().save_pretrained(tmp_path)
    gc.collect()
    pw.empty_cache()
    start = pw.stats().live_bytes
    pw.reset_peak_bytes()
    generate = load("text-generation", tmp_path)
    generate(PROMPT, max_new_tokens=40, top_k=10)
    weights = 4 * model.num_parameters()
    cache = sum(entries.nbytes for entries in generate._model.new_cache(64))
    after = pw.stats()
    assert after.peak_bytes - start < 1.3 * weights + cache
    assert after.live_bytes + after.pooled_bytes - start < 1.3 * weights + cache
    assert after.live_bytes - start < 1.13 * weights


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"temperature": -1}, ValueError, "temperature.*-1"),
        ({"top_p": np.nan}, ValueError, "top_p"),
        ({"top_k": 1.5}, ValueError, "top_k has to be an int"),
        ({"top_k": 5, "do_sample": False}, ValueError, "top_k would do nothing"),
        ({"max_new_tokens": -1}, ValueError, "max_new_tokens"),
        ({"num_beams": 2}, TypeError, "num_beams"),
    ],
)
def test_bad_options_are_named(gpt2, options, error, message):
    with pytest.raises(error, match=message):
        gpt2[0](PROMPT, **options)


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("config.json", {"rope_scaling": {"type": "yarn", "factor": 2}}, "rope_type='yarn'"),
        ("generation_config.json", {"no_repeat_ngram_size": 2}, "no_repeat_ngram_size=2"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(tmp_path, file, changes, message):
    save(tmp_path, "llama")
    edit(tmp_path / file, **changes)
    with pytest.raises(NotImplementedError, match=message):
        load("text-generation", tmp_path)


@pytest.mark.parametrize("variant", ["gpt2", "llama3"])
@pytest.mark.parametrize("head", ["alone", "repeated", "different"])
def test_a_tied_head_is_what_the_file_has(tmp_path, variant, head):
    model, tokenizer = save(tmp_path, variant)
    edit(tmp_path / "generation_config.json", suppress_tokens=[])
    if head == "different":
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    names = {name: x.clone() for name, x in model.state_dict().items()}
    if head == "alone":  # As safetensors' own `save_model` leaves it.
        del names[next(iter(names))]
    safetensors.torch.save_file(names, tmp_path / "model.safetensors")
    generate = load("text-generation", tmp_path)
    expected = reference_tokens(model, tokenizer(PROMPT).input_ids, 5)
    assert generated(generate, PROMPT, max_new_tokens=5)[1] == expected
    assert (generate._model.head is generate._model.words) == (head != "different")


def test_weights_may_be_in_pytorch_s_own_file(tmp_path):
    model, tokenizer = save(tmp_path, "gpt2")
    edit(tmp_path / "generation_config.json", suppress_tokens=[])
    (tmp_path / "model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    expected = reference_tokens(model, tokenizer(PROMPT).input_ids, 5)
    assert generated(load("text-generation", tmp_path), PROMPT, max_new_tokens=5)[1] == expected
