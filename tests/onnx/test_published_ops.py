"""The operators that onnxruntime's optimizers and quantizers put into published models."""

import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import assert_matches, dispatches, normal
from onnx import TensorProto, helper

import pyweb_tensor as pw

RNG = np.random.default_rng(0)


@pytest.fixture(params=["on_numpy", pytest.param("device", marks=pytest.mark.slow)])
def where(request):
    """A software adapter takes long to compile so many variants."""
    request.getfixturevalue(request.param)


many_variants = pytest.mark.usefixtures("where")


def single(op, inputs, outputs=(True,), stored=(), domain="com.microsoft", opset=21, **attributes):
    """A model of one node, and its feed. None leaves out an input, and False an output."""
    names = ["" if x is None else f"x{at}" for at, x in enumerate(inputs)]
    results = [f"y{at}" if is_used else "" for at, is_used in enumerate(outputs)]
    feed, weights = {}, []
    for at, (name, x) in enumerate(zip(names, inputs, strict=True)):
        if isinstance(x, TensorProto):
            weights.append(helper.make_tensor(name, x.data_type, x.dims, x.raw_data, raw=True))
        elif at in stored and name:
            weights.append(onnx.numpy_helper.from_array(x, name))
        elif name:
            feed[name] = x
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    node = helper.make_node(op, names, results, domain=domain, **attributes)
    ends = [helper.make_empty_tensor_value_info(name) for name in results if name]
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "g", ports, ends, weights)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed


def check(*args, tolerance=2e-5, **options):
    return assert_matches(*single(*args, **options), tolerance=tolerance)


def noise(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def int32(*values):
    return np.array(values, np.int32)


def codes(*shape):
    return RNG.integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize(
    ("a", "b", "how"),
    [
        ((2, 3, 4), (4, 5), {"alpha": 0.5}),
        ((2, 4, 3), (2, 5, 4), {"transA": 1, "transB": 1}),
        ((3, 2, 6, 4), (5, 2, 6, 4), {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
        ((4,), (4, 5), {"transA": 1}),
    ],
)
def test_fused_matmul(a, b, how):
    check("FusedMatMul", [noise(*a), noise(*b)], **how)


@pytest.mark.parametrize("skip", [(2, 3, 8), (3, 8)])
@pytest.mark.parametrize(
    ("op", "vectors"),
    [
        ("SkipLayerNormalization", 1),
        ("SkipLayerNormalization", 3),
        ("SkipSimplifiedLayerNormalization", 1),
        ("SkipSimplifiedLayerNormalization", 2),
    ],
)
@many_variants
def test_skip_norms(op, vectors, skip):
    inputs = [noise(2, 3, 8), noise(*skip), *noise(vectors, 8)]
    check(op, inputs, [True] * 4, epsilon=0.01)
    check(op, [x.astype(np.float16) for x in inputs], [True, False, False, True], tolerance=1e-2)


@pytest.mark.parametrize("is_full", [False, True])
def test_embed_layer_norm(is_full):
    ids, mask = int32([1, 5, 2], [6, 0, 0]), int32([1, 1, 1], [1, 0, 0])
    inputs = [ids, None, noise(7, 8), noise(5, 8), None, noise(8), noise(8)]
    if is_full:
        inputs[1], inputs[4] = ids % 2, noise(2, 8)
        inputs += [mask, int32([4, 2, 0])]
    check("EmbedLayerNormalization", inputs, [True] * 3, stored=range(2, 7), epsilon=0.01)


MASKS = [None, int32(3, 5), int32(4, 5, 1, 0), int32([1, 1, 0, 1, 0], [1] * 5)]
MASKS.append(np.tril(np.ones((2, 3, 5), np.int32), 1))


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(
    "how", [{}, {"unidirectional": 1, "scale": 0.3, "mask_filter_value": -2.0}]
)
@many_variants
def test_attention_with_a_past(mask, how):
    inputs = [noise(2, 3, 6), noise(6, 24) / 2, noise(24), mask, noise(2, 2, 2, 2, 4)]
    check("Attention", inputs, [True] * 2, num_heads=2, **how)


def test_attention_with_wider_values_and_a_bias():
    inputs = [noise(2, 3, 6), noise(6, 28) / 2, noise(28), None, None, noise(1, 2, 3, 3)]
    check("Attention", inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 12])


def test_multi_head_attention():
    inputs = [*noise(3, 2, 3, 8), noise(24), MASKS[3], noise(2, 1, 3, 5), *noise(2, 2, 2, 2, 4)]
    check("MultiHeadAttention", inputs, [True] * 3, num_heads=2, unidirectional=1)
    check("MultiHeadAttention", [noise(2, 3, 8), *noise(2, 2, 2, 5, 4), noise(24)], num_heads=2)


@pytest.mark.parametrize("positions", [np.array([2]), np.array([[4, 0, 1], [1, 2, 3]])])
@pytest.mark.parametrize("how", [{}, {"interleaved": 1, "num_heads": 1, "rotary_embedding_dim": 8}])
@many_variants
def test_rotary_embedding(positions, how):
    check("RotaryEmbedding", [noise(2, 3, 16), positions, *noise(2, 6, 4)], **how)


# The new tokens, the room in the past, each row's last position, and the total length.
PHASES = {
    "prompt": (4, 0, [3, 3], 4),
    "token": (1, 5, [5, 3], 6),
    "more": (3, 2, [4], 5),
    "spare room": (1, 9, [4, 2], 5),
}


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize(
    ("extra", "how"),
    [
        ("", {}),
        ("packed", {"do_rotary": 1, "scale": 0.1, "local_window_size": 2}),
        ("positions", {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 1.5}),
        ("bias", {"smooth_softmax": 1}),
        ("sinks", {}),
        ("", {"causal": 0}),
    ],
)
@many_variants
def test_group_query_attention(phase, extra, how):
    length, room, last, total = PHASES[phase]
    batch = len(last)
    inputs = [
        noise(batch, length, 128),
        *noise(2, batch, length, 64),
        *noise(2, batch, 2, room, 32),
    ]
    inputs += [int32(*last), np.array(total, np.int32), *[None] * 5]
    if how.get("do_rotary"):
        inputs[7:9] = noise(2, 12, 16 if extra == "packed" else 8)
    if extra == "packed":
        inputs[:3] = np.concatenate(inputs[:3], -1), None, None
    elif extra == "positions":
        inputs[9] = np.arange(batch * length).reshape(batch, length) + 2
    elif extra == "bias":
        inputs[10] = noise(batch, 1, length, total)
    elif extra == "sinks":
        inputs[11] = noise(4)
    check("GroupQueryAttention", inputs, [True] * 3, num_heads=4, kv_num_heads=2, **how)


def test_a_quantized_cache_is_refused():
    inputs = [noise(1, 1, 96), *[None] * 4, int32(0), int32(1)]
    proto, _ = single(
        "GroupQueryAttention", inputs, num_heads=1, kv_num_heads=1, k_quant_type="PER_TENSOR"
    )
    with pytest.raises(NotImplementedError, match="k_quant_type='PER_TENSOR'"):
        pw.onnx.InferenceSession(proto.SerializeToString())


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize("stored", [(), (1, 2, 3)])
@pytest.mark.parametrize(("bits", "zeros"), [(4, None), (4, "codes"), (4, "floats"), (8, "codes")])
@many_variants
def test_matmul_nbits(bits, zeros, stored, rows):
    zeros = {None: None, "codes": codes(6 * (2 if bits == 4 else 3)), "floats": noise(18)}[zeros]
    inputs = [noise(rows, 90), codes(6, 3, 4 * bits), noise(18) / 99, zeros, None, noise(6)]
    check("MatMulNBits", inputs, stored=stored, K=90, N=6, block_size=32, bits=bits, tolerance=1e-4)


def test_a_packed_product_is_one_dispatch(device):
    inputs = [noise(1, 256), codes(64, 8, 16), noise(512), codes(256)]
    proto, feed = single("MatMulNBits", inputs, stored=(1, 2, 3), K=256, N=64, block_size=32)
    session = assert_matches(proto, feed, tolerance=1e-3)
    if device == "webgpu":
        assert dispatches(session, feed) == 1


def nibbles(kind, *shape):
    return helper.make_tensor("", kind, shape, codes((np.prod(shape) + 1) // 2).tobytes(), raw=True)


INDICES = np.array([[0, 4], [-2, 9]])


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("kind", [TensorProto.INT4, TensorProto.UINT4])
@pytest.mark.parametrize(
    ("shape", "blocks", "how"),
    [
        ((5, 48), (5, 3), {}),
        ((5, 40), (5, 3), {}),
        ((32, 5, 3), (2, 5, 3), {"gather_axis": 1, "quantize_axis": 0}),
    ],
)
@many_variants
def test_gather_of_4_bit_integers(shape, blocks, how, kind, has_zeros):
    zeros = nibbles(kind, *blocks) if has_zeros else None
    inputs = [nibbles(kind, *shape), INDICES, noise(*blocks), zeros]
    check("GatherBlockQuantized", inputs, stored=[2], block_size=16, **how)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("lead", [(5,), (5, 2)])
@many_variants
def test_gather_of_bytes(lead, bits, has_zeros):
    zeros = codes(*lead, 2 if bits == 4 else 3) if has_zeros else None
    inputs = [codes(*lead, 6 * bits), INDICES, noise(*lead, 3), zeros]
    how = {"block_size": 16, "bits": bits, "quantize_axis": -1}
    check("GatherBlockQuantized", inputs, stored=[0, 2, 3], **how)


@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("domain", "opset", "mode", "sides"),
    [
        ("com.microsoft", 16, "bilinear", 2),
        ("", 16, "bicubic", 2),
        ("", 20, "nearest", 2),
        ("", 20, "linear", 3),
    ],
)
@many_variants
def test_grid_sample(domain, opset, mode, sides, padding_mode):
    inputs = [normal(2, 3, *(4, 5, 3)[:sides]), normal(2, *(3, 2, 2)[:sides], sides)]
    for corners in (0, 1):
        how = {"mode": mode, "padding_mode": padding_mode, "align_corners": corners}
        check("GridSample", inputs, domain=domain, opset=opset, **how)


@pytest.mark.parametrize("lengths", [None, int32(9, 0, 4)])
@pytest.mark.parametrize(
    ("op", "gates", "how"),
    [
        ("RNN", 1, {"activations": ["Relu", "Tanh"]}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("GRU", 3, {}),
        ("LSTM", 4, {}),
        ("LSTM", 4, {"clip": 0.5}),
    ],
)
@many_variants
def test_recurrent_layers(op, gates, how, lengths):
    states = noise(2 if op == "LSTM" else 1, 2, 3, 5)
    weights = [noise(2, 5 * gates, 4) / 2, noise(2, 5 * gates, 5) / 2, noise(2, 10 * gates)]
    inputs, outputs = [noise(9, 3, 4), *weights, lengths, *states], [True] * (1 + len(states))
    check(op, inputs, outputs, domain="", direction="bidirectional", hidden_size=5, **how)


@pytest.mark.parametrize(("op", "gates"), [("GRU", 3), ("LSTM", 4)])
@many_variants
def test_the_fused_recurrence_has_the_gradient_of_the_loop(op, gates):
    inputs, found = [noise(7, 2, 4), *noise(2, 1, 4 * gates, 4), noise(1, 8 * gates)], []
    how = {"hidden_size": 4} | ({"linear_before_reset": 1} if op == "GRU" else {})
    for clip in ({}, {"clip": 1e9}):  # With a clip, it is a loop.
        proto, feed = single(op, inputs, domain="", **how, **clip)
        run = pw.onnx.InferenceSession(proto.SerializeToString()).run
        feed = {name: pw.asarray(x) for name, x in feed.items()}
        found.append(pw.grad(lambda feed, run=run: (run(None, feed)[0] ** 2).sum())(feed))
    for name, expected in found[1].items():
        assert abs(expected).max() > 0.01
        np.testing.assert_allclose(found[0][name].numpy(), expected.numpy(), atol=1e-4)


def test_a_longer_sequence_takes_no_more_dispatches(device):
    counts = []
    for length in (10, 40):
        inputs = [noise(length, 1, 8), *noise(2, 1, 32, 8) / 3]
        proto, feed = single("LSTM", inputs, stored=(1, 2), domain="", hidden_size=8)
        counts.append(dispatches(assert_matches(proto, feed), feed))
    if device == "webgpu":
        assert counts[0] == counts[1] < 10


@pytest.mark.parametrize("channels", [(), (20,)])
@many_variants
def test_dynamic_quantize_lstm(channels):
    x, bias, how = noise(7, 2, 4), noise(2, 40), {"direction": "bidirectional", "hidden_size": 5}
    w, r = (codes(2, n, 20).view(np.int8) // 2 for n in (4, 5))
    scale, zero = (abs(noise(2, *channels)) + 1) / 300, np.zeros((2, *channels), np.int8)
    inputs = [x, w, r, bias, int32(7, 3), None, None, None, scale, zero, scale, zero]
    proto, feed = single("DynamicQuantizeLSTM", inputs, [True] * 3, range(1, 12), **how)
    ours = assert_matches(proto, feed, tolerance=0.02)  # onnxruntime rounds the inputs too.

    floats = [(each * scale.reshape(2, 1, -1)).swapaxes(1, 2) for each in (w, r)]
    exact, _ = single("LSTM", [x, *floats, *inputs[3:5]], stored=range(1, 5), domain="", **how)
    [expected] = onnxruntime.InferenceSession(exact.SerializeToString()).run(None, feed)
    np.testing.assert_allclose(ours.run(None, feed)[0].numpy(), expected, atol=1e-5)
