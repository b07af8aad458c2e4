"""Pipelines that quantize as they load, the file that `convert` writes, and `nn.quantize`."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers
from click.testing import CliRunner
from tiny_models import (
    ENCODER,
    GPT2,
    LLAMA,
    generated,
    load,
    reference_tokens,
    save_model,
    save_tokenizer,
)

import pyweb_tensor as pw
from pyweb_tensor import nn
from pyweb_tensor.cli._commands import cli
from pyweb_tensor.cli._errors import ToolError
from pyweb_tensor.pipelines import _quantizing

SETTINGS = {
    "llama": LLAMA | {"hidden_size": 40, "intermediate_size": 64, "head_dim": 16},
    "gpt2": GPT2 | {"n_embd": 32},
}
KEY, PROMPT = "pyweb_tensor.packed", "The quick brown fox"
SAMPLE = Path(__file__).with_name("packed_v1.safetensors")


def saved(folder, kind="llama"):
    save_tokenizer(folder)
    return save_model(folder, transformers.AutoModelForCausalLM, kind, SETTINGS[kind])


def convert(*arguments):
    CliRunner().invoke(cli, ["convert", *map(str, arguments)], catch_exceptions=False)


def as_the_manual_says(path):
    """The packed matrices of a file, unpacked with nothing of this library."""
    arrays, found = safetensors.numpy.load_file(path), {}
    with safetensors.safe_open(path, "numpy") as file:
        matrices = json.loads(file.metadata()[KEY])["matrices"]

    def fields(words, bits):
        shifted = words[..., None] >> np.arange(0, 32, bits)
        return shifted.reshape(len(words), -1) % 2**bits

    for name, matrix in matrices.items():
        bits = matrix["bits"]
        codes = fields(arrays[f"{name}.codes"], 8 if bits == 8 else 4)
        if bits in (5, 6):
            codes += 16 * fields(arrays[f"{name}.high"], bits - 4)
        scales = arrays[f"{name}.scales"].astype("f4").repeat(32, axis=1)
        found[name] = ((codes - 2 ** (bits - 1)) * scales)[:, : matrix["columns"]]
    return found


@pytest.mark.parametrize(("kind", "dtype", "error"), [("llama", "q4", 0.1), ("gpt2", "q8", 0.01)])
def test_a_converted_model_is_the_one_quantized_on_loading(
    tmp_path, monkeypatch, kind, dtype, error
):
    monkeypatch.setattr(_quantizing, "CHUNK_BYTES", 8000)
    model, small = saved(tmp_path / "big", kind), tmp_path / "small"
    convert(tmp_path / "big", "-o", small, "--dtype", dtype)
    weights, matrices = model.state_dict(), as_the_manual_says(small / "model.safetensors")
    assert len(matrices) == {"llama": 16, "gpt2": 9}[kind]
    for name, values in matrices.items():
        values = torch.tensor(values.T if ".c_" in name else values)
        assert (values - weights[name]).norm() < error * values.norm()
        weights[name].copy_(values)
    for generate in (
        load("text-generation", small),
        load("text-generation", tmp_path / "big", dtype=dtype),
    ):
        expected = reference_tokens(model, generate._tokenizer.encode(PROMPT), 5)
        assert generated(generate, PROMPT, max_new_tokens=5)[1] == expected
        assert isinstance(generate._model.head.weight, nn.PackedMatrix)


def test_an_encoder(tmp_path):
    save_tokenizer(tmp_path, "<s> $A </s>")
    save_model(tmp_path, transformers.AutoModel, "bert", ENCODER | {"hidden_size": 32})
    exact, rounded = (load("feature-extraction", tmp_path, dtype=x)(PROMPT) for x in (None, "q8"))
    assert 0 < pw.linalg.norm(exact - rounded).item() < 0.03 * pw.linalg.norm(exact).item()


def test_the_first_version_of_the_file_still_opens():
    found = _quantizing.from_stored(*pw.load(SAMPLE, return_metadata=True), "sample")
    expected = as_the_manual_says(SAMPLE)
    assert {found[name].packing.bits for name in expected} == {4, 5, 6, 8}
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name].dequantize().numpy(), values)
        np.testing.assert_allclose(values, np.sin(np.arange(120)).reshape(3, 40), atol=0.15)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":1', '"version":2', "version 2.*upgrade"),
        ('"bits":4', '"bits":8', "damaged"),
        ('"columns":40', '"columns":4000', "damaged"),
        ('"columns":40', '"columns":40.5', "damaged"),
        ("lm_head", "other", "lacks its codes"),
        ("{", "[", "damaged"),
    ],
)
def test_a_description_that_lies(old, new, message):
    tensors, metadata = pw.load(SAMPLE, return_metadata=True)
    with pytest.raises(pw.FormatError, match=message):
        _quantizing.from_stored(tensors, {KEY: metadata[KEY].replace(old, new)}, "sample")


def test_what_cannot_be_quantized(tmp_path):
    with pytest.raises(ToolError, match="quantized already"):
        convert(SAMPLE, "-o", tmp_path / "x.safetensors", "--dtype", "q8")
    with pytest.raises(ToolError, match="cannot say how to unpack"):
        convert(SAMPLE, "-o", tmp_path / "x.npz")
    model = saved(tmp_path / "big")
    with pytest.raises(ToolError, match="has to end in"):
        convert(tmp_path / "big", "-o", tmp_path / "small.gguf", "--dtype", "q4")
    with pytest.raises(ToolError, match="replace the input"):
        convert(tmp_path / "big", "-o", tmp_path / "big", "--dtype", "q4")
    model.lm_head.weight.data[7, 3] = float("nan")
    model.save_pretrained(tmp_path / "big")
    with pytest.raises((ToolError, ValueError), match=r"'lm_head\.weight'.*NaN"):
        convert(tmp_path / "big", "-o", tmp_path / "small", "--dtype", "q4")
    assert [path.name for path in tmp_path.iterdir()] == ["big"]


def test_quantizing_a_module():
    block = nn.TransformerEncoderLayer(32, 2, 64, dropout=0.0)
    model = nn.Sequential(nn.Embedding(50, 32), block, nn.Linear(32, 32), nn.Linear(32, 50))
    model[3].weight, ids = model[0].weight, pw.arange(6).reshape(3, 2)
    exact = model(ids).numpy()
    assert nn.quantize(model, "q8", where=lambda path, _: path != "2") is model
    assert type(model[2]) is nn.Linear
    assert isinstance(block.linear1, nn.QuantizedLinear)
    assert model[3].weight is model[0].weight
    assert 0 < abs(model(ids).numpy() - exact).max() < 0.02 * abs(exact).max()
    model(ids).sum().backward()
    assert model[2].weight.grad.numpy().any()
    assert model.state_dict()["3.weight.codes"].shape == (50, 8)
    with pytest.raises(IndexError, match="50 is not in range"):
        model(pw.asarray([[50]]))
