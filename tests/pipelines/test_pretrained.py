"""Real models from the Hub, by name, beside `transformers`."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from tiny_models import (
    assert_alike,
    generated,
    load,
    picture,
    reference_answer,
    reference_tokens,
    reference_vectors,
    sound,
)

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


STORY = (
    "Zoë Müller moved from São Paulo to Berlin in 2019, where she joined Siemens as an engineer."
)
QUERY = "How many people live in Berlin?"
PASSAGES = ["Berlin has 3.5 million inhabitants.", "The dough has to rest for an hour."]


@pytest.mark.pretrained
@pytest.mark.parametrize(
    ("task", "name", "inputs", "options"),
    [
        (
            "text-classification",
            "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
            TEXTS,
            {"top_k": None, "truncation": True},
        ),
        (
            "text-classification",
            "cross-encoder/ms-marco-MiniLM-L6-v2",
            [{"text": QUERY, "text_pair": passage} for passage in PASSAGES],
            {"function_to_apply": "none"},
        ),
        ("ner", "dslim/bert-base-NER", STORY, {}),
        ("ner", "dslim/bert-base-NER", STORY, {"aggregation_strategy": "first"}),
        ("fill-mask", "distilbert/distilbert-base-uncased", "Paris is the [MASK] of France.", {}),
    ],
)
def test_encoders_with_a_head(task, name, inputs, options):
    expected = transformers.pipeline(task, name)(inputs, **options)
    assert_alike(load(task, name)(inputs, **options), expected, 1e-3)


@pytest.mark.pretrained
def test_a_question_is_answered():
    name, question = "distilbert/distilbert-base-cased-distilled-squad", "Who does Zoë work for?"
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    answer, context = load("question-answering", name), " ".join([*PASSAGES * 30, STORY])
    expected = reference_answer(model, tokenizer, question, context)
    assert_alike(answer(question, context, align_to_words=False), expected, 1e-3)
    assert answer(question, STORY)["answer"] == "Siemens"


@pytest.mark.pretrained
def test_image_features():
    name, image = "facebook/dinov2-small", Image.fromarray(picture(300, 400))
    processor = transformers.BitImageProcessorPil.from_pretrained(name)
    expected = transformers.pipeline("image-feature-extraction", name, image_processor=processor)
    got = load("image-feature-extraction", name)(image)
    np.testing.assert_allclose(got, expected(image), atol=1e-3)


@pytest.mark.pretrained
@pytest.mark.parametrize("seconds", [3, 35])
def test_a_sound_is_transcribed(seconds):
    """It has no speech, so this is what the model imagines."""
    task, name = "automatic-speech-recognition", "openai/whisper-tiny"
    options = {"return_timestamps": seconds > 30, "max_new_tokens": 30}
    expected = transformers.pipeline(task, name, num_beams=1)(sound(seconds), **options)
    assert load(task, name)(sound(seconds), **options)["text"] == expected["text"] != ""
