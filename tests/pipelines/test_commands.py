"""`embed` and `generate`, and ONNX encoders."""

import json

import numpy as np
import pytest
import transformers
from click.testing import CliRunner
from support.mock_host import mock_host, mock_hub
from tiny_models import (
    ENCODER,
    LLAMA,
    TEMPLATE,
    load,
    reference_tokens,
    reference_vectors,
    save_model,
    save_tokenizer,
)

import pyweb_tensor as pw
from pyweb_tensor.cli._commands import cli
from pyweb_tensor.cli._errors import ToolError

TEXTS = ["one", "naïve two"]


def run(*args, **options):
    return CliRunner().invoke(cli, [*map(str, args)], catch_exceptions=False, **options).stdout


def test_embed_prints_a_line_for_each_text_or_json(tmp_path):
    model = save_model(tmp_path, transformers.AutoModel, "bert", ENCODER)
    tokenizer = save_tokenizer(tmp_path, "<s> $A </s>")
    expected = reference_vectors(model, tokenizer, TEXTS, 50)
    lines = run("embed", "-m", tmp_path, *TEXTS).splitlines()
    np.testing.assert_allclose(np.loadtxt(lines), expected, atol=1e-4)
    for encoding in ("utf-8-sig", "utf-16"):
        piped = "".join(f"{text}\r\n" for text in TEXTS).encode(encoding)
        found = json.loads(run("embed", "-m", tmp_path, "--json", input=piped))
        assert found["texts"] == TEXTS
        np.testing.assert_allclose(found["embeddings"], expected, atol=1e-4)
    lines = run("embed", "-m", tmp_path, "--pooling", "cls", "--normalize", *TEXTS).splitlines()
    expected = reference_vectors(model, tokenizer, TEXTS, 50, "cls", True)
    np.testing.assert_allclose(np.loadtxt(lines), expected, atol=1e-4)

    with pytest.raises(ToolError, match="give TEXT"):
        run("embed", "-m", tmp_path)
    with pytest.raises(ToolError, match="is a model for feature-extraction"):
        run("generate", "-m", tmp_path, "text")
    with pytest.raises(ToolError, match="there is no file"):
        run("embed", "-m", tmp_path / "model.onnx", "text")


def test_generate_answers_or_continues(tmp_path):
    model = save_model(tmp_path, transformers.AutoModelForCausalLM, "llama", LLAMA)
    tokenizer = save_tokenizer(tmp_path, chat_template=TEMPLATE)
    ids = tokenizer("Hello, world").input_ids
    expected = tokenizer.decode(ids + reference_tokens(model, ids, 5), skip_special_tokens=True)
    assert run("generate", "-m", tmp_path, "-n", 5, "--no-chat", "Hello, world") == expected + "\n"

    chat = [{"role": "system", "content": "Be"}, {"role": "user", "content": "Hi"}]
    ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    found = run("generate", "-m", tmp_path, "-n", 5, "--system", "Be", "--json", input="Hi\n")
    assert json.loads(found)["tokens"] == reference_tokens(model, ids, 5)
    with pytest.raises(ToolError, match="top_p"):
        run("generate", "-m", tmp_path, "--top-p", 2, "Hi")

    (plain := tmp_path / "plain").mkdir()
    save_tokenizer(plain)
    with pytest.raises(ToolError, match="no chat template; leave out --chat"):
        run("generate", "-m", tmp_path, "--tokenizer", plain, "--chat", "Hi")


def save_onnx_encoder(path, table, **options):
    """One whose hidden states are rows of a table."""
    from onnx import TensorProto, helper, numpy_helper, save

    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "length"])
        for name in ("input_ids", "attention_mask")
    ]
    output = helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, None)
    lookup = helper.make_node("Gather", ["table", "input_ids"], [output.name])
    weights = [numpy_helper.from_array(table, "table")]
    graph = helper.make_graph([lookup], "encoder", inputs, [output], weights)
    path.parent.mkdir(exist_ok=True)
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path, **options)


def test_an_onnx_encoder_finds_its_tokenizer(tmp_path):
    folder, table = tmp_path / "model", np.random.default_rng(0).random((259, 4), np.float32)
    tokenizer = save_tokenizer(folder, "<s> $A </s>")
    (folder / "config.json").write_text('{"model_type": "bert"}')
    expected = [table[tokenizer(text).input_ids].mean(0) for text in TEXTS]
    inside, apart = folder / "onnx/model.onnx", tmp_path / "apart.onnx"
    for path in (inside, apart):
        save_onnx_encoder(path, table)
    for options in ([inside], [folder], [apart, "--tokenizer", folder]):
        lines = run("embed", "-m", *options, *TEXTS).splitlines()
        np.testing.assert_allclose(np.loadtxt(lines), expected, atol=1e-6)
    with pytest.raises(FileNotFoundError, match=r"tokenizer\.json"):
        load("feature-extraction", apart)
    with pytest.raises(ValueError, match="dtype does not apply"):
        load("feature-extraction", inside, dtype="float16")


@pytest.fixture
def external(tmp_path):
    """A model whose ONNX file keeps its weights in another: its folder, files and vectors."""
    folder, table = tmp_path / "model", np.random.default_rng(0).random((259, 4), np.float32)
    tokenizer = save_tokenizer(folder, "<s> $A </s>")
    (folder / "config.json").write_text('{"model_type": "bert"}')
    path = folder / "onnx/model.onnx"
    save_onnx_encoder(path, table, save_as_external_data=True, location="table.bin")
    files = {file.name: file.read_bytes() for file in folder.rglob("*.*")}
    return folder, files, [table[tokenizer(text).input_ids].mean(0) for text in TEXTS]


def test_external_data_comes_along_from_the_hub_a_host_or_a_folder(external, tmp_path):
    folder, files, expected = external
    with mock_hub(files, tmp_path / "cache") as server:
        for model in ("me/model", server.origin, folder):
            got = load("feature-extraction", model)(TEXTS).numpy()
            np.testing.assert_allclose(got, expected, atol=1e-6)
    assert list(tmp_path.glob("cache/*/snapshots/*/onnx/table.bin"))


def test_external_data_that_is_missing_or_elsewhere_is_named(external, tmp_path):
    folder, *_ = external
    moved = (folder / "onnx/table.bin").rename(tmp_path / "table.bin")
    with pytest.raises(pw.FormatError, match=r"table\.bin', which is not beside it"):
        load("feature-extraction", folder)
    (folder / "onnx/table.bin").symlink_to(moved)
    with pytest.raises(pw.FormatError, match="outside its folder"):
        load("feature-extraction", folder)


def test_a_host_s_refusal_of_the_tokenizer_is_named(external):
    with mock_host(external[1]) as server:
        server.rules = {"missing": 403, "faults": {"tokenizer.json": [403] * 9}}
        with pytest.raises(FileNotFoundError, match=r"no tokenizer\.json.*json: status 403"):
            load("feature-extraction", server.origin)
