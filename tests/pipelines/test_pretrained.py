"""Real models from the Hub, by name, beside `transformers`."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from tiny_models import generated, load, picture, reference_tokens, reference_vectors

import pyweb_tensor as pw

TEXTS = ["The cat sits outside.", "Ein Mann spielt Gitarre, naïvely 🙂", "GPUs " * 300]


def large(*values):
    return pytest.param(*values, marks=pytest.mark.pretrained)


@pytest.mark.parametrize(
    ("name", "count", "limit", "normalize"),
    [
        ("sentence-transformers/all-MiniLM-L6-v2", 2, 256, True),
        large("sentence-transformers/all-MiniLM-L6-v2", 3, 256, True),
        large("sentence-transformers/all-mpnet-base-v2", 3, 384, True),
        large("distilbert/distilbert-base-uncased", 2, 512, False),
    ],
)
def test_embeddings(name, count, limit, normalize):
    got = load("feature-extraction", name)(TEXTS[:count], batch_size=2).numpy()
    model = transformers.AutoModel.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    expected = reference_vectors(model, tokenizer, TEXTS[:count], limit, "mean", normalize)
    np.testing.assert_allclose(got, expected, atol=1e-4)


@pytest.mark.pretrained
def test_a_cross_encoder_is_refused():
    with pytest.raises(NotImplementedError, match=r"classifier\.weight"):
        load("feature-extraction", "cross-encoder/ms-marco-MiniLM-L6-v2")


@pytest.mark.pretrained
def test_an_onnx_export_gives_the_same_embeddings():
    exported = load("feature-extraction", "Xenova/all-MiniLM-L6-v2", normalize=True)
    original = load("feature-extraction", "sentence-transformers/all-MiniLM-L6-v2")
    np.testing.assert_allclose(exported(TEXTS[:2]).numpy(), original(TEXTS[:2]).numpy(), atol=1e-4)


@pytest.mark.pretrained
@pytest.mark.parametrize(
    ("name", "prompt"),
    [
        ("distilbert/distilgpt2", "In the beginning, the universe"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", [{"role": "user", "content": "Name a fruit."}]),
    ],
)
def test_generation(name, prompt):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if isinstance(prompt, str):
        ids = tokenizer(prompt).input_ids
    else:
        ids = tokenizer.apply_chat_template(prompt, add_generation_prompt=True, return_dict=False)
    expected = [x for x in reference_tokens(model, ids, 24) if x != tokenizer.eos_token_id]
    generate = load("text-generation", name)
    assert generated(generate, prompt, max_new_tokens=24) == (tokenizer.decode(expected), expected)
    ours = generate._model
    logits = ours.logits(ours(pw.tensor(ids), 0, ours.new_cache(64))).numpy()
    np.testing.assert_allclose(logits, model(torch.tensor([ids])).logits[0].detach(), atol=1e-3)
    half = load("text-generation", name, dtype="float16")
    assert generated(half, prompt, max_new_tokens=3)[1] == expected[:3]


@pytest.mark.pretrained
@pytest.mark.parametrize(
    ("name", "processor"),
    [
        ("microsoft/resnet-50", "ConvNextImageProcessorPil"),
        ("google/vit-base-patch16-224", "ViTImageProcessorPil"),
    ],
)
def test_classification(name, processor):
    image = Image.fromarray(picture(333, 500))
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    inputs = getattr(transformers, processor).from_pretrained(name)(image, return_tensors="pt")
    scores, classes = model(**inputs).logits.softmax(1)[0].topk(5)
    assert load("image-classification", name)(image) == [
        {"label": model.config.id2label[at], "score": pytest.approx(score, rel=1e-3)}
        for at, score in zip(classes.tolist(), scores.tolist(), strict=True)
    ]
