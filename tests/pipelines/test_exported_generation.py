"""Generating with an ONNX model, and naming an ONNX file on the Hub."""

import json

import onnx
import onnxruntime
import pytest
from support.mock_host import mock_hub
from support.onnx_decoder import POSITIONS, counting_recordings, decoder, first_feed, greedy
from tiny_models import generated, load, save_tokenizer

import pyweb_tensor as pw

MODEL = decoder()
PROMPT = "The cache outgrows its first size."
GENAI = {
    "model": {"type": "llama", "context_length": POSITIONS, "vocab_size": 259},
    "search": {"do_sample": False, "num_beams": 1, "top_k": 50, "max_length": POSITIONS},
}
GENAI["model"]["decoder"] = {"filename": "built.onnx", "head_size": 16}
CONFIG = {"model_type": "llama", "max_position_embeddings": POSITIONS, "vocab_size": 259}
CONFIG |= {"hidden_size": 64, "num_attention_heads": 4}
TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"


def expected(ids, count):
    tokens, _ = greedy(onnxruntime.InferenceSession(MODEL), first_feed([ids]), count)
    return [token for [token] in tokens]


@pytest.fixture
def built(tmp_path):
    """A folder as onnxruntime-genai's builder leaves it, and its tokenizer."""
    folder = tmp_path / "built"
    tokenizer = save_tokenizer(folder, chat_template=TEMPLATE)
    (folder / "genai_config.json").write_text(json.dumps(GENAI))
    (folder / "built.onnx").write_bytes(MODEL)
    return folder, tokenizer


def test_a_built_folder_gives_onnxruntimes_tokens_from_few_recordings(built):
    folder, tokenizer = built
    generate = load("text-generation", folder)
    with counting_recordings() as recordings:
        _, tokens = generated(generate, PROMPT, max_new_tokens=40)
    assert tokens == expected(tokenizer(PROMPT).input_ids, 40)
    assert len(set(tokens)) > 5
    assert len(recordings) <= 4


def test_a_chat_goes_on_from_its_cache(built):
    folder, tokenizer = built
    generate = load("text-generation", folder / "built.onnx")
    for text in (PROMPT, PROMPT * 2, "The end"):
        _, tokens = generated(generate, [{"role": "user", "content": text}], max_new_tokens=4)
        assert tokens == expected(tokenizer(text).input_ids, 4)


def test_a_hub_name_picks_a_file(built, tmp_path):
    folder, tokenizer = built
    files = {"tokenizer.json": (folder / "tokenizer.json").read_bytes()}
    files |= {"config.json": json.dumps(CONFIG).encode(), "model_q4.onnx": MODEL}
    with mock_hub(files, tmp_path / "cache"):
        generate = load("text-generation", "me/model/onnx/model_q4.onnx", revision="main")
        session = pw.onnx.InferenceSession("me/model/onnx/model_q4.onnx")
        with pytest.raises(FileNotFoundError, match=r"me/model has no onnx/other\.onnx"):
            pw.onnx.InferenceSession("me/model/onnx/other.onnx")
    assert session.get_outputs()[0].name == "logits"
    assert generated(generate, "Hi", max_new_tokens=3)[1] == expected(tokenizer("Hi").input_ids, 3)


def test_a_model_without_safetensors_uses_its_onnx_file(built):
    folder, tokenizer = built
    (folder / "genai_config.json").unlink()
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "built.onnx").rename(folder / "model.onnx")
    _, tokens = generated(load("text-generation", folder), "Hi", max_new_tokens=3)
    assert tokens == expected(tokenizer("Hi").input_ids, 3)


def test_what_cannot_generate_is_refused(built):
    folder, _ = built
    with pytest.raises(ValueError, match="dtype does not apply"):
        load("text-generation", folder, dtype="q4")
    plain = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]> '
        "g (int64[1, n] input_ids) => (float[1, n] logits) { logits = Cast<to=1>(input_ids) }"
    )
    onnx.save(plain, folder / "built.onnx")
    with pytest.raises(NotImplementedError, match="GroupQueryAttention"):
        load("text-generation", folder)
