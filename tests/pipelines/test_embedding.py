import json

import numpy as np
import pytest
import transformers
from tiny_models import ENCODER, VOCAB, edit, load, reference_vectors, save_model, save_tokenizer

import pyweb_tensor as pw

TEXTS = ["short", "a text that is much too long for the model, " * 2, "", "naïve <pad> 🙂"]
DISTILBERT = {"vocab_size": VOCAB, "dim": 16, "n_heads": 2, "n_layers": 2, "hidden_dim": 32}


def save(folder, kind="bert", settings=ENCODER, auto_class=transformers.AutoModel, **options):
    model = save_model(folder, auto_class, kind, settings, **options)
    return model, save_tokenizer(folder, "<s> $A </s>", model_max_length=48)


def add_modules(folder, kinds, pooling):
    modules = [
        {"path": f"{at}_{kind}" if at else "", "type": f"sentence_transformers.models.{kind}"}
        for at, kind in enumerate(["Transformer", *kinds])
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    edit(folder / "1_Pooling/config.json", **pooling)


def assert_close(got, expected, tolerance=1e-4):
    np.testing.assert_allclose(got.numpy(), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    "kind", ["bert", "distilbert", "roberta", "xlm-roberta", "camembert", "mpnet"]
)
@pytest.mark.parametrize("head", ["AutoModel", "AutoModelForMaskedLM"])
def test_each_encoder_matches_transformers(tmp_path, kind, head):
    settings = DISTILBERT if kind == "distilbert" else ENCODER
    reference = save(tmp_path, kind, settings, getattr(transformers, head), max_shard_size="20kB")
    got = load("feature-extraction", tmp_path)(TEXTS)
    assert_close(got, reference_vectors(*reference, TEXTS, 48))


@pytest.mark.parametrize(
    ("mode", "pooling"),
    [
        ("cls", {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}),
        ("max", {"pooling_mode": "max"}),
    ],
)
def test_pooling_truncation_and_prompts_follow_the_files(tmp_path, mode, pooling):
    reference = save(tmp_path)
    add_modules(tmp_path, ["Pooling", "Normalize"], pooling)
    edit(tmp_path / "sentence_bert_config.json", max_seq_length=16, do_lower_case=True)
    edit(tmp_path / "config_sentence_transformers.json", prompts={"query": "Q: "})
    embed = load("feature-extraction", tmp_path)
    assert_close(embed(TEXTS), reference_vectors(*reference, TEXTS, 16, mode, True))
    asked = reference_vectors(*reference, [f"q: {text}" for text in TEXTS], 16, mode, True)
    assert_close(embed(TEXTS, prompt_name="query"), asked)
    with pytest.raises(ValueError, match=r"'passage'.*query"):
        embed("text", prompt_name="passage")


def test_batches_keep_the_order_and_are_one_replay_each(tmp_path):
    reference = save(tmp_path)
    embed = load("feature-extraction", tmp_path)
    texts = [*TEXTS, "x", "y" * 40, "z" * 35]
    expected = reference_vectors(*reference, texts, 48)
    assert_close(embed(iter(texts), batch_size=4), expected)
    assert_close(embed(texts[0]), expected[0])
    assert embed([]).shape == (0, 16)
    with pytest.raises(TypeError, match="strings, got a int"):
        embed([1])
    with pytest.raises(TypeError, match="several, got a dict"):
        embed({"text": "a"})
    with pytest.raises(ValueError, match="batch_size"):
        embed(texts, batch_size=0)

    before = pw.stats()
    embed("of a new size")
    after = pw.stats()
    assert (after.compiles, after.readbacks) == (before.compiles, before.readbacks)
    assert after.submits - before.submits <= 1


def test_half_precision_is_close(tmp_path):
    reference = save(tmp_path)
    got = load("feature-extraction", tmp_path, dtype="float16")(TEXTS)
    assert got.dtype == pw.float32
    assert_close(got, reference_vectors(*reference, TEXTS, 48), 0.02)


def test_files_as_windows_saves_them(tmp_path):
    reference = save(tmp_path)
    edit(tmp_path / "config.json", num_hidden_layers=2.0, num_attention_heads=2.0)
    for path, encoding in zip(
        sorted(tmp_path.glob("*.json")), ["utf-8-sig", "utf-16"], strict=False
    ):
        path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    assert_close(
        load("feature-extraction", tmp_path)(TEXTS), reference_vectors(*reference, TEXTS, 48)
    )


@pytest.mark.parametrize(
    ("file", "changes", "error", "message"),
    [
        ("config.json", {"model_type": "deberta"}, NotImplementedError, "deberta / BertModel"),
        ("config.json", {"model_type": "gpt2"}, NotImplementedError, "for text-generation"),
        ("config.json", {"hidden_act": "mish"}, NotImplementedError, "hidden_act='mish'"),
        ("config.json", {"position_embedding_type": "alibi"}, NotImplementedError, "alibi"),
        ("config.json", {"quantization_config": {"bits": 4}}, NotImplementedError, "quantization"),
        ("config.json", {"num_attention_heads": 3}, pw.FormatError, "heads=3.*divide 16"),
        ("config.json", {"hidden_size": "16"}, pw.FormatError, "text '16' for hidden_size"),
        ("sentence_bert_config.json", {"do_lower_case": "no"}, pw.FormatError, "text 'no'"),
        ("tokenizer_config.json", {"model_max_length": np.nan}, pw.FormatError, "NaN for model"),
        ("config.json", {"num_hidden_layers": 3}, pw.FormatError, "no 'encoder.layer.2"),
        ("config.json", {"intermediate_size": 8}, pw.FormatError, r"\(32, 16\).*\(8, 16\)"),
        ("1_Pooling/config.json", {"pooling_mode_lasttoken": True}, NotImplementedError, "lastt"),
        ("1_Pooling/config.json", {"include_prompt": False}, NotImplementedError, "include_prompt"),
        ("tokenizer.json", {"model": 3}, pw.FormatError, "is no tokenizer"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(tmp_path, file, changes, error, message):
    save(tmp_path)
    add_modules(tmp_path, ["Pooling"], {})
    edit(tmp_path / file, **changes)
    with pytest.raises(error, match=message):
        load("feature-extraction", tmp_path)


def test_other_mistakes_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"has no config\.json"):
        load("feature-extraction", tmp_path)
    with pytest.raises(ValueError, match=r"'translation'.*text-generation"):
        load("translation", tmp_path)
    with pytest.raises(pw.DTypeError, match="int8"):
        load("feature-extraction", tmp_path, dtype="int8")
    save(tmp_path, settings=ENCODER | {"vocab_size": 20})
    with pytest.raises(pw.FormatError, match="has 20 tokens"):
        load("feature-extraction", tmp_path)("text")
    add_modules(tmp_path, ["Pooling", "Dense"], {})
    with pytest.raises(NotImplementedError, match="Dense"):
        load("feature-extraction", tmp_path)
    (tmp_path / "config.json").write_text("{cut")
    with pytest.raises(pw.FormatError, match=r"not JSON.*cut"):
        load("feature-extraction", tmp_path)
