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
