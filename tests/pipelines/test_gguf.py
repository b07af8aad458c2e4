"""GGUF files that the `gguf` package writes, against its own unpacking and `transformers`."""

import json
import re
import struct

import gguf
import numpy as np
import pytest
import tokenizers
import torch
import transformers
from click.testing import CliRunner
from gguf import GGMLQuantizationType as Type
from tiny_models import ENCODER, LLAMA, SPECIAL, TEMPLATE, VOCAB, generated, load, reference_tokens

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.io import gguf as reader
from pyweb_tensor._src.io.files import with_contents
from pyweb_tensor.cli._commands import cli
from pyweb_tensor.pipelines import _gguf

QUANTIZED = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K"]
TOKENS = SPECIAL + sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
TOKENIZER = {
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.pre": "gpt-2",
    "tokenizer.ggml.tokens": [*TOKENS, "12", "123", "Ġ1"],
    "tokenizer.ggml.token_type": [3] * 3 + [1] * 259,
    "tokenizer.ggml.merges": ["Ġ 1", "1 2", "12 3"],
    "tokenizer.ggml.bos_token_id": 0,
    "tokenizer.ggml.eos_token_id": 2,
    "tokenizer.chat_template": TEMPLATE,
}
LLAMA_3_ROPE = {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 16}
LLAMA_3_ROPE |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "rope_theta": 10000.0}


def encoded(values, name):
    """The package cannot quantize to the K types, so those get random blocks of small scales."""
    kind = Type[name]
    if not name.endswith("_K"):
        return gguf.quantize(values, kind)
    rng, size = np.random.default_rng(values.size), gguf.GGML_QUANT_SIZES[kind][1]
    blocks = rng.integers(0, 256, (values.size // 256, size), "u1")
    scales = rng.uniform(0.5, 1, (len(blocks), 2)) * (5e-5 if name == "Q6_K" else 2e-4)
    if name == "Q6_K":
        blocks[:, -2:] = scales[:, :1].astype("f2").view("u1")
    else:
        blocks[:, :4] = (scales * [1, 8 if name == "Q4_K" else 16]).astype("f2").view("u1")
    return blocks.reshape(len(values), -1)


def write(path, architecture, metadata, tensors):
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in metadata.items():
        if value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, (data, kind) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=Type[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def save(path, kind="llama", types=("F32",), metadata=(), extra=(), width=32, **settings):
    """Gives the model of `transformers` with the values that the file has."""
    torch.manual_seed(0)
    settings |= {"vocab_size": VOCAB + 3, "hidden_size": width, "num_hidden_layers": 1}
    if kind == "gpt2":
        settings |= {"n_head": 4, "n_inner": 2 * width, "n_positions": 400, "eos_token_id": None}
    else:
        settings = LLAMA | settings | {"head_dim": width // 4, "intermediate_size": 2 * width}
    config = transformers.AutoConfig.for_model(kind, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[kind.upper()], 1)
    tensors = dict(extra)
    for at, (name, value) in enumerate(model.named_parameters()):
        if value.ndim > 1:
            value.normal_(0, 1.5 * width**-0.5)
        else:
            value.uniform_(-0.3, 0.3).add_(name.endswith("weight"))
        array, rows = value.numpy(), slice(None)
        array = array.T if ".c_" in name else array
        if kind == "llama" and re.search("[qk]_proj", name):
            rows = np.arange(len(array)).reshape(-1, 2, width // 8).swapaxes(1, 2).ravel()
        chosen = types[at % len(types)] if value.ndim > 1 else "F32"
        data = encoded(np.ascontiguousarray(array[rows]), chosen)
        array[rows] = gguf.dequantize(data, Type[chosen])
        tensors[names.get_name(name, try_suffixes=(".weight", ".bias"))] = data, chosen
    own = {"embedding_length": width, "feed_forward_length": 2 * width, "block_count": 1}
    own |= {"context_length": 400, "attention.head_count": 4, "attention.head_count_kv": 2}
    own |= {"attention.layer_norm_rms_epsilon": 1e-6, "attention.layer_norm_epsilon": 1e-5}
    own = {f"{kind}.{key}": value for key, value in own.items()}
    write(path, kind, own | TOKENIZER | dict(metadata), tensors)
    return model


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


@pytest.fixture(params=["desktop", "browser"])
def engine(request, monkeypatch):
    """Each has a tokenizer of its own."""
    monkeypatch.setattr(
        "pyweb_tensor.pipelines._tokenizer.tokenizer.IN_PYODIDE", request.param == "browser"
    )


def assert_same_tokens(generate, model):
    prompt = "The quick brown fox"
    ids = generate._tokenizer.encode(prompt)
    assert generated(generate, prompt, max_new_tokens=5)[1] == reference_tokens(model, ids, 5)


@pytest.mark.parametrize("name", QUANTIZED)
def test_every_value_is_kept(path, name):
    data = encoded(np.random.default_rng(0).standard_normal((3, 512), "f4"), name)
    write(path, "llama", {}, {"w": (data, name)})
    [tensor] = run_blocking(with_contents(path, reader.read_header)).tensors
    raw = np.frombuffer(path.read_bytes()[tensor.start : tensor.end], "u1")
    matrix = pw.nn.PackedMatrix(bits=tensor.dtype.bits, **tensor.dtype.arrays(raw, 3))
    expected = gguf.dequantize(data, Type[name])
    np.testing.assert_allclose(matrix.dequantize().numpy(), expected, 1e-6, 1e-7)
    assert sum(x.nbytes for x in matrix.buffers()) <= 1.03 * data.nbytes


@pytest.mark.parametrize(
    ("kind", "types", "settings"),
    [
        ("llama", ["F32"], {"attention_bias": True, "mlp_bias": True}),
        ("llama", ["Q4_K", "Q6_K", "Q5_0"], {"width": 256, "tie_word_embeddings": True}),
        ("qwen2", ["Q8_0", "F16"], {}),
        ("qwen3", ["BF16"], {}),
        ("gpt2", ["Q4_0", "F16", "F32"], {}),
    ],
)
def test_the_families(path, monkeypatch, kind, types, settings):
    monkeypatch.setattr(_gguf, "CHUNK_BYTES", 40_000)
    model = save(path, kind, types, **settings)
    assert_same_tokens(load("text-generation", path, dtype="float32"), model)


@pytest.mark.usefixtures("engine")
def test_an_encoder(path):
    torch.manual_seed(0)
    config = transformers.BertConfig(**ENCODER | {"hidden_size": 32, "initializer_range": 0.2})
    model = transformers.BertModel(config, add_pooling_layer=False).eval().requires_grad_(False)
    names, tensors = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, 2), {}
    for name, value in model.named_parameters():
        kind = "Q8_0" if value.ndim > 1 else "F32"
        data = encoded(value.add_(0.1 * torch.randn_like(value)).numpy(), kind)
        value.numpy()[...] = gguf.dequantize(data, Type[kind])
        tensors[names.get_name(name, try_suffixes=(".weight", ".bias"))] = data, kind
    own = {"embedding_length": 32, "feed_forward_length": 32, "block_count": 2, "pooling_type": 2}
    own |= {"context_length": 50, "attention.head_count": 2, "attention.layer_norm_epsilon": 1e-12}
    words = {"model": "bert", "tokens": ["[UNK]", "[CLS]", "[SEP]", "▁cafe", "s", "▁!"]}
    words |= {"token_type": [3, 3, 3, 1, 1, 1], "cls_token_id": 1, "seperator_token_id": 2}
    metadata = {f"bert.{key}": value for key, value in own.items()}
    write(
        path, "bert", metadata | {f"tokenizer.ggml.{key}": x for key, x in words.items()}, tensors
    )
    vector = model(torch.tensor([[1, 3, 4, 5, 0, 2]])).last_hidden_state[0, 0]
    found = load("feature-extraction", path, dtype="float32")("Cafés! Tea")
    np.testing.assert_allclose(found.numpy(), vector / vector.norm(), atol=1e-5)


def test_llama_3_has_its_rope_as_factors(path):
    plain = 10000.0 ** -(np.arange(4) / 4)
    scaled = save(path, rope_parameters=LLAMA_3_ROPE).model.rotary_emb.inv_freq.numpy()
    factors = {"rope_freqs.weight": ((plain / scaled).astype("f4"), "F32")}
    model = save(path, extra=factors, rope_parameters=LLAMA_3_ROPE)
    assert_same_tokens(load("text-generation", path), model)
    save(path, extra={"rope_freqs.weight": (np.zeros(4, "f4"), "F32")})
    with pytest.raises(pw.FormatError, match="is not 4 positive"):
        load("text-generation", path)


def test_weights_keep_their_type_or_are_quantized(path):
    def head(**options):
        return load("text-generation", path, **options)._model.head.weight

    save(path, types=["BF16"])
    assert head().dtype == pw.bfloat16
    assert head(dtype="q8").packing.bits == 8
    save(path, types=["Q5_0"])
    assert head().packing.bits == head(dtype="float32").packing.bits == 5


def test_a_hub_name_with_a_file_name(path, monkeypatch):
    model, asked = save(path), []

    def cached_file(*request):
        asked.append(request[:3])
        return path

    monkeypatch.setattr("pyweb_tensor._src.io.sources.cached_file", cached_file)
    assert_same_tokens(load("text-generation", "some/model/small/q.gguf", revision="v2"), model)
    assert asked == [("some/model", "v2", "small/q.gguf")]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("gpt-2", ["Ġ1", "2", "3", "4", "</s>"]),
        ("smollm", ["Ġ", "1", "2", "3", "4", "</s>"]),
        ("qwen2", ["Ġ", "1", "2", "3", "4", "</s>"]),
        ("llama-bpe", ["<s>", "Ġ", "123", "4", "</s>"]),
    ],
)
@pytest.mark.usefixtures("engine")
def test_rules_for_splitting_words(path, rule, expected):
    save(path, metadata={"tokenizer.ggml.pre": rule})
    generate = load("text-generation", path)
    ids = generate._tokenizer.encode(" 1234</s>")
    assert [TOKENIZER["tokenizer.ggml.tokens"][at] for at in ids] == expected
    assert generate._tokenizer.decode(ids) == " 1234"
    assert generate._chat([{"role": "user", "content": "Hi"}]) == '<s>\nuser: "Hi"</s>\nassistant:'


@pytest.mark.usefixtures("engine")
def test_a_sentencepiece_vocabulary(path):
    pieces = {"▁": -9.0, "a": -9.0, "b": -9.0, "▁a": -2.0, "ab": -1.0, "▁b": -3.0}
    tokens = ["<s>", "<unk>", "</s>", "<0xC3>", "<0xA9>", *pieces]
    vocabulary = {"model": "llama", "tokens": tokens, "scores": [0.0] * 5 + [*pieces.values()]}
    vocabulary["token_type"] = [3, 2, 3, 6, 6] + [1] * 6
    save(path, metadata={f"tokenizer.ggml.{key}": value for key, value in vocabulary.items()})
    tokenizer = load("text-generation", path)._tokenizer
    ids = tokenizer.encode("ab aé</s>b")
    assert [tokens[at] for at in ids] == ["<s>", "▁", "ab", "▁a", "<0xC3>", "<0xA9>", "</s>", "▁b"]
    assert tokenizer.decode(ids) == "ab aé b"


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"llama.block_count": 2**30}, "no matrix blk.1073741823"),
        ({"llama.attention.head_count": 0}, "head_count cannot be 0"),
        ({"llama.attention.head_count_kv": 4}, "k_proj.* shape"),
        ({"llama.attention.key_length": 2**30}, "not for 4 heads"),
        ({"llama.context_length": "long"}, "context_length is 'long', which is no int"),
        ({"llama.embedding_length": None}, "no llama.embedding_length"),
        ({"llama.rope.scaling.type": "yarn"}, "rope.scaling.type is 'yarn'"),
        ({"llama.rope.dimension_count": 4}, "rope.dimension_count is 4"),
        ({"llama.expert_count": 8}, "expert_count is 8"),
        ({"split.count": 3}, "llama-gguf-split"),
        ({"tokenizer.ggml.pre": "falcon"}, "'falcon'.*tokenizer="),
        ({"tokenizer.ggml.eos_token_id": 999}, "eos_token_id is 999"),
        ({"tokenizer.ggml.token_type": [1]}, "token_type is not a list of 262"),
        ({"tokenizer.ggml.merges": ["no such"]}, "is no tokenizer"),
    ],
)
def test_metadata_that_lies_or_is_not_supported(path, metadata, message):
    save(path, types=["Q4_0"], metadata=metadata)
    with pytest.raises((pw.FormatError, NotImplementedError), match=message):
        load("text-generation", path)


def test_other_types_tensors_and_architectures(path):
    save(path, extra={"blk.0.gate.weight": (np.zeros((1, 110), "u1"), "Q3_K")})
    with pytest.raises(NotImplementedError, match=r"'blk.0.gate.weight' has the type Q3_K"):
        load("text-generation", path)
    save(path, extra={"blk.0.gate.weight": (np.zeros(4, "f4"), "F32")})
    with pytest.raises(NotImplementedError, match=r"the weights have 'blk.0.gate.weight'"):
        load("text-generation", path)
    with pytest.raises(NotImplementedError, match="architecture is 'mamba'"):
        load("text-generation", write(path, "mamba", {}, {}))
    assert all(Type(code).name == name for code, name in reader.OTHER_TYPES.items())


def test_damaged_files(path):
    save(path, types=["Q8_0"])
    data = path.read_bytes()

    def patched(at, code, number):
        return data[:at] + struct.pack(code, number) + data[at + struct.calcsize(code) :]

    info = data.index(b"token_embd.weight") + len("token_embd.weight")
    tokens = data.index(b"ggml.tokens") + len("ggml.tokens")
    cases = [(data[:size], "cut off") for size in [*range(4, 9000, 397), len(data) - 40]]
    cases += [
        (b"", "empty"),
        (b"<!doctype html>", "web page"),
        (b"PK\3\4" + data, "not a GGUF file"),
        (data + bytes(64), "too long"),
        (patched(4, ">I", 3), "big-endian"),
        (patched(4, "<I", 1), "version 1"),
        (patched(8, "<Q", 2**60), "tensors would end at"),
        (patched(tokens + 8, "<Q", 2**40), "ggml.tokens' would end at"),
        (patched(tokens + 4, "<I", 77), "unknown type 77"),
        (patched(info, "<I", 9), "9 dimensions"),
        (patched(info + 4, "<Q", 33), "cannot have the shape"),
        (patched(info + 12, "<Q", 2**50), "'token_embd.weight' ends at"),
        (patched(info + 20, "<I", Type.Q4_0), "'token_embd.weight' ends at"),
    ]
    for damaged, message in cases:
        path.write_bytes(damaged)
        with pytest.raises(pw.FormatError, match=f"model.gguf: .*{message}"):
            load("text-generation", path)


def test_info_lists_the_tensors(path):
    save(path, types=["Q4_0"])
    found = json.loads(CliRunner().invoke(cli, ["info", str(path), "--json"]).stdout)
    row = {"name": "token_embd.weight", "dtype": "Q4_0", "shape": [262, 32], "bytes": 262 * 18}
    assert row in found["tensors"]
    assert found["metadata"]["tokenizer.ggml.tokens"] == "262 items"
