"""Tiny models with seeded random weights, made and saved by `transformers`."""

import asyncio
import json

import numpy as np
import tokenizers
import torch
import transformers

import pyweb_tensor as pw

SPECIAL = ["<s>", "<pad>", "</s>"]
VOCAB = len(SPECIAL) + 256
ENCODER = {
    "vocab_size": VOCAB,
    "hidden_size": 16,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "intermediate_size": 32,
    "max_position_embeddings": 50,
}
ENDLESS = {"bos_token_id": 0, "eos_token_id": None}
GPT2 = {"vocab_size": VOCAB, "n_embd": 16, "n_head": 2, "n_layer": 2, "n_positions": 400} | ENDLESS
LLAMA = ENCODER | ENDLESS | {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8}
LLAMA["max_position_embeddings"] = 400
LABELS = {"id2label": dict(enumerate(["cat", "dog", "eel", "fox"]))}
RESNET = LABELS | {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 2]}
VIT = LABELS | {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
VIT |= {"intermediate_size": 32, "image_size": 32, "patch_size": 8}
TEMPLATE = """{{ bos_token }}
{% for message in messages %}
  {% if message.role == 'tool' %}{{ raise_exception('no tools') }}{% endif %}
{{ message.role }}: {{ message.content | tojson }}{{ eos_token }}
{% endfor %}
{% if add_generation_prompt %}assistant:{% endif %}"""

transformers.logging.disable_progress_bar()


def load(task, model, **options):
    return asyncio.run(pw.pipeline(task, model, **options))


def save_model(folder, auto_class, kind, settings, **options):
    """Norms and biases get random values too, so that a mix-up among them shows."""
    torch.manual_seed(0)
    model = auto_class.from_config(transformers.AutoConfig.for_model(kind, **settings)).eval()
    for name, value in model.state_dict().items():
        if value.is_floating_point() and value.ndim > 1:
            value.normal_(0, 1.5 * value[0].numel() ** -0.5)
        elif value.is_floating_point():
            value.uniform_(-0.3, 0.3).add_(name.endswith(("weight", "running_var")))
    model.save_pretrained(folder, **options)
    return model


def save_tokenizer(folder, frame=None, **options):
    """One with a token for each byte, so that most characters span several."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocab = {token: at for at, token in enumerate(SPECIAL + alphabet)}
    inner = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, []))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = tokenizers.decoders.ByteLevel()
    if frame:
        inner.post_processor = tokenizers.processors.TemplateProcessing(
            frame, special_tokens=[("<s>", 0), ("</s>", 2)]
        )
    names = dict(zip(["bos_token", "pad_token", "eos_token"], SPECIAL, strict=True))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=inner, **names, **options)
    tokenizer.save_pretrained(folder)
    return tokenizer


def save_whisper(folder, **generation):
    """It hears two seconds at a time, in three languages."""
    names = ["<|startoftranscript|>", "<|en|>", "<|fr|>", "<|de|>", "<|translate|>"]
    names += ["<|transcribe|>", "<|startofprev|>", "<|notimestamps|>"]
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocab = {token: at for at, token in enumerate([*alphabet, "<|endoftext|>"])}
    tokenizer = transformers.WhisperTokenizer(vocab=vocab, merges=[], extra_special_tokens=names)
    tokenizer.add_tokens([f"<|{at / 50:.2f}|>" for at in range(101)])
    start, en, fr, de, translate, transcribe, _, untimed = tokenizer.convert_tokens_to_ids(names)
    ids = {f"{role}_token_id": 256 for role in ("bos", "eos", "pad")}
    ids |= {"decoder_start_token_id": start, "begin_suppress_tokens": [220, 256]}
    settings = ids | {"vocab_size": len(tokenizer), "d_model": 32, "num_mel_bins": 20}
    settings |= {"max_source_positions": 100, "max_target_positions": 40}
    for side in ("encoder", "decoder"):
        settings |= {f"{side}_layers": 2, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 24}
    save_model(folder, transformers.AutoModelForSpeechSeq2Seq, "whisper", settings)
    tokenizer.save_pretrained(folder)
    transformers.WhisperFeatureExtractor(20, chunk_length=2).save_pretrained(folder)
    ids |= {"lang_to_id": {"<|en|>": en, "<|fr|>": fr, "<|de|>": de}, "is_multilingual": True}
    ids |= {"task_to_id": {"translate": translate, "transcribe": transcribe}}
    ids |= {"no_timestamps_token_id": untimed, "max_initial_timestamp_index": 10}
    ids |= {"forced_decoder_ids": [[1, None], [2, transcribe]], "max_length": 40}
    ids["suppress_tokens"] = [*range(94, 256), *range(start, untimed + 1)]
    (folder / "generation_config.json").write_text(json.dumps(ids | generation))


def sound(seconds, rate=16000, seed=0):
    """A tone that glides, and swells, in faint noise."""
    time = np.arange(int(seconds * rate)) / rate
    tone = np.sin(2 * np.pi * (300 + 50 * seed) * time * (1 + time)) * np.sin(time * 3) / 2
    return (tone + np.random.default_rng(seed).normal(0, 0.002, len(time))).astype(np.float32)


def assert_alike(got, expected, tolerance=1e-4):
    """Nested lists and dicts, whose floats may differ a little."""
    if isinstance(expected, dict):
        assert isinstance(got, dict)
        assert list(got) == list(expected)
        got, expected = list(got.values()), list(expected.values())
    if isinstance(expected, list):
        assert isinstance(got, list)
        for pair in zip(got, expected, strict=True):
            assert_alike(*pair, tolerance)
    elif isinstance(expected, float | np.floating):
        assert abs(got - expected) <= tolerance, (got, expected)
    else:
        assert got == expected


def reference_answer(model, tokenizer, question, context, size=384, stride=128):
    """The likeliest run of up to 15 tokens, by trying them all in every window."""
    options = {"truncation": "only_second", "max_length": size, "stride": stride}
    rows = tokenizer(question, context, **options, return_overflowing_tokens=True)
    found = []
    for at, row in enumerate(rows.encodings):
        output = model(**{x: torch.tensor([rows[x][at]]) for x in tokenizer.model_input_names})
        places = [0, *(at for at, text in enumerate(row.sequence_ids) if text == 1)]
        starts, ends = (x[0, places].softmax(0).tolist() for x in output.values())
        for first in range(1, len(places)):
            for last in range(first, min(first + 15, len(places))):
                span = row.offsets[places[first]][0], row.offsets[places[last]][1]
                found.append((starts[first] * ends[last], *span))
    score, start, end = max(found)
    return {"score": score, "start": start, "end": end, "answer": context[start:end]}


def edit(path, **changes):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))


def reference_vectors(model, tokenizer, texts, limit, pooling="mean", normalize=False):
    """Each text by itself, with no padding."""
    rows = []
    for text in texts:
        ids = tokenizer(text, truncation=True, max_length=limit, return_tensors="pt").input_ids
        hidden = model.base_model(ids).last_hidden_state[0].detach().numpy()
        row = {"mean": hidden.mean(0), "cls": hidden[0], "max": hidden.max(0)}[pooling]
        rows.append(row / np.linalg.norm(row) if normalize else row)
    return np.stack(rows)


def reference_tokens(model, ids, count, **options):
    ids = torch.tensor([ids])
    mask = torch.ones_like(ids)
    every = model.generate(ids, attention_mask=mask, max_new_tokens=count, **options)
    return every[0, ids.shape[1] :].tolist()


def generated(generate, prompt, **options):
    stream = generate.stream(prompt, **options)
    return "".join(stream), stream.tokens


def picture(height, width, seed=0):
    """Smooth waves with noise on them."""
    rng = np.random.default_rng(seed)
    y, x, channel = np.ogrid[:height, :width, 1:4]
    waves = 128 + 90 * np.sin(x * channel / 17 + seed) * np.cos(y / (5 * channel))
    return (waves + rng.integers(-60, 60, waves.shape)).clip(0, 255).astype(np.uint8)
