"""Encoders with a head, beside the pipelines of `transformers`."""

import asyncio
import json
import string

import pytest
import tokenizers
import torch
import transformers
from tiny_models import ENCODER, assert_alike, edit, load, reference_answer, save_model

import pyweb_tensor as pw
from pyweb_tensor.pipelines._tokenizer import tokenizer as tokenizer_module

TAGS = dict(enumerate(["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]))
AUTO = {
    "text-classification": transformers.AutoModelForSequenceClassification,
    "token-classification": transformers.AutoModelForTokenClassification,
    "question-answering": transformers.AutoModelForQuestionAnswering,
    "fill-mask": transformers.AutoModelForMaskedLM,
}
KINDS = ["bert", "distilbert", "roberta", "mpnet"]
TEXTS = ["Zoë met  the cat, 中 no?", "the end"]
LONG = "Ann saw the red cat in Oslo, and then the dog ran to Bob at the café by the old mill."


def save(folder, task, kind, **settings):
    """With only the vocabulary's own files, as older models have."""
    if kind == "roberta":
        words = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "Ġt", "he", "Ġthe"]
        words += sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
        (folder / "vocab.json").write_text(json.dumps({x: at for at, x in enumerate(words)}))
        (folder / "merges.txt").write_text("#version: 0.2\nĠ t\nh e\nĠt he\n", "utf-8")
    else:
        words = ["<s>", "<pad>", "</s>", "<mask>", "[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
        words += ["the", "cat", *",.?", *string.ascii_lowercase]
        words += [f"##{x}" for x in string.ascii_lowercase]
        (folder / "vocab.txt").write_text(" \n".join(words) + "\n")  # Spaces at an end are dropped.
    edit(folder / "tokenizer_config.json", model_max_length=48)
    if task != "question-answering":
        settings.setdefault("id2label", TAGS)
    settings |= ENCODER | {"vocab_size": len(words), "hidden_dim": 32}
    return save_model(folder, AUTO[task], kind, settings)


def both(folder, task, kind, **settings):
    save(folder, task, kind, **settings)
    return load(task, folder), transformers.pipeline(task, folder)


@pytest.fixture(autouse=True)
def the_tokenizer_of_a_browser(monkeypatch):
    monkeypatch.setattr(tokenizer_module, "IN_PYODIDE", True)


@pytest.mark.parametrize("kind", KINDS)
def test_texts_and_pairs_are_classified(tmp_path, kind):
    ours, theirs = both(tmp_path, "text-classification", kind)
    pair = {"text": TEXTS[0], "text_pair": TEXTS[1]}
    cut = [{"text": LONG[:a], "text_pair": LONG[:b]} for a, b in [(90, 9), (50, 90), (90, 90)]]
    for inputs, options in [
        (TEXTS[0], {}),
        (TEXTS[0], {"top_k": None}),
        (pair, {}),
        (pair | {"text_pair": ""}, {"function_to_apply": "none"}),
        (TEXTS, {"padding": True, "truncation": True}),
        ([TEXTS[1], pair, TEXTS[0]], {"top_k": 2, "function_to_apply": "none"}),
        ([LONG, *cut], {"truncation": True, "max_length": 30, "function_to_apply": "sigmoid"}),
    ]:
        assert_alike(ours(inputs, **options), theirs(inputs, **options))


@pytest.mark.parametrize("settings", [{"id2label": {0: "score"}}, {"problem_type": "regression"}])
def test_scores_follow_the_problem_and_options_can_come_with_the_model(tmp_path, settings):
    save(tmp_path, "text-classification", "bert", **settings)
    ours = load("sentiment-analysis", tmp_path, top_k=None)
    theirs = transformers.pipeline("sentiment-analysis", tmp_path, top_k=None)
    assert_alike(asyncio.run(ours.run_async(TEXTS[0])), theirs(TEXTS[0]))
    assert_alike(ours(TEXTS[0], top_k=2), theirs(TEXTS[0], top_k=2))


@pytest.mark.filterwarnings("ignore:Tokenizer does not support real words")
@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_tokens_are_labelled_and_joined(tmp_path, kind):
    ours, theirs = both(tmp_path, "token-classification", kind)
    assert_alike(ours(TEXTS[0], ignore_labels=[]), theirs(TEXTS[0], ignore_labels=[]))
    for strategy in ("none", "simple", "first", "max", "average"):
        options = {"aggregation_strategy": strategy}
        assert_alike(ours([*TEXTS, LONG], **options), theirs([*TEXTS, LONG], **options))
    options = {"aggregation_strategy": "simple", "stride": 9}
    assert_alike(ours(LONG, **options), theirs(LONG, **options))
    assert ours("") == []


@pytest.mark.parametrize("kind", KINDS)
def test_masks_are_filled(tmp_path, kind):
    ours, theirs = both(tmp_path, "fill-mask", kind, tie_word_embeddings=kind != "distilbert")
    one, two = f"the {ours.mask_token} sat.", f"{ours.mask_token} is a {ours.mask_token}"
    for inputs, options in [(one, {}), ([two, one], {"top_k": 2}), (one, {"targets": ["a", "b"]})]:
        assert_alike(ours(inputs, **options), theirs(inputs, **options))
    with pytest.raises(ValueError, match=r"text 1 has no .* to fill"):
        ours([one, "none"])


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_a_question_is_answered_from_a_long_context(tmp_path, kind):
    model = save(tmp_path, "question-answering", kind)
    answer = load("question-answering", tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    expected = reference_answer(model, tokenizer, "who?", LONG, 48, 7)
    options = {"doc_stride": 7, "align_to_words": False}
    assert_alike(answer(question="who?", context=LONG, **options), expected)
    asked = [{"question": "who?", "context": text} for text in (TEXTS[1], LONG)]
    assert_alike(answer(asked, **options)[1], expected)
    several = answer("who?", LONG, top_k=3)
    assert [x["score"] for x in several] == sorted((x["score"] for x in several), reverse=True)
    assert all(LONG[x["start"] : x["end"]] == x["answer"] for x in several)
    whole = answer("who?", "kitten", top_k=5, handle_impossible_answer=True)
    assert {x["answer"] for x in whole} == {"kitten", ""}


def test_texts_of_like_lengths_share_a_recording(tmp_path):
    save(tmp_path, "text-classification", "distilbert")
    classify = load("text-classification", tmp_path)
    for count in range(1, 12):
        classify(["the " * count] * (3 + count % 2))
    assert classify._forward.recordings <= 2 < classify._forward.replays


def test_an_unknown_option_is_refused_with_the_known_ones(tmp_path):
    save(tmp_path, "fill-mask", "bert")
    with pytest.raises(TypeError, match=r"^FillMask: .* 'topk'; the options are top_k, targets"):
        load("fill-mask", tmp_path)("a [MASK]", topk=2)


def test_weights_in_a_bin_file_load(tmp_path):
    model = save(tmp_path, "fill-mask", "bert")
    expected = load("fill-mask", tmp_path)("the [MASK]")
    (tmp_path / "model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    assert_alike(load("fill-mask", tmp_path)("the [MASK]"), expected)


def test_what_cannot_work_is_refused(tmp_path):
    save(tmp_path, "text-classification", "bert")
    classify = load("text-classification", tmp_path)
    for error, message, inputs, options in [
        (ValueError, "takes from 1 to 50; .* truncation=True", LONG, {}),
        (TypeError, "text_pair", [["a", "b"]], {}),
        (ValueError, "top_k", "a", {"top_k": 0}),
        (ValueError, "function_to_apply", "a", {"function_to_apply": "tanh"}),
    ]:
        with pytest.raises(error, match=message):
            classify(inputs, **options)
    with pytest.raises(NotImplementedError, match="for text-classification, and not for token"):
        load("ner", tmp_path)
    with pytest.raises(TypeError, match="'topk'"):
        load("text-classification", tmp_path, topk=1)
    edit(tmp_path / "config.json", architectures=None)
    with pytest.raises(pw.FormatError, match="qa_outputs"):
        load("question-answering", tmp_path)
    edit(tmp_path / "config.json", model_type="bart")
    with pytest.raises(NotImplementedError, match=r"use transformers on pyweb_tensor\.torch"):
        load("text-classification", tmp_path)
