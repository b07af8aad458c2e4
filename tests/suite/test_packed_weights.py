"""Products and lookups with packed weights, against the same weights unpacked by NumPy."""

import numpy as np
import pytest

import pyweb_tensor as pw
from pyweb_tensor import nn
from pyweb_tensor._src.graph.functions import packed


def fields(values, bits, dtype):
    spread = np.unpackbits(values[..., None], axis=-1, count=bits, bitorder="little")
    return np.packbits(spread.reshape(len(values), -1), axis=-1, bitorder="little").view(dtype)


def sample(rows, padded, bits, numbers, words="u4", columns=None):
    """A matrix and its weights. `numbers` has the block size and dtype of each such array."""
    rng = np.random.default_rng(rows)
    codes = rng.integers(0, 2**bits, (rows, padded), dtype="u1")
    arrays = {"codes": fields(codes, 8 if bits == 8 else 4, words)}
    if bits in (5, 6):
        arrays["high"] = fields(codes >> 4, bits - 4, words)
    full = {"subscales": 1, "minima": 0, "subminima": 1}
    full["zeros"] = 0 if "minima" in numbers else 2 ** (bits - 1)
    for part, (block, dtype) in numbers.items():
        values = rng.integers(-15 * (dtype != "uint8"), 16, (rows, padded // block))
        values = values / 64 if "float" in dtype else values
        arrays[part], full[part] = pw.asarray(values).astype(dtype), values.repeat(block, 1)
    weights = (codes.astype(float) - full["zeros"]) * full["scales"] * full["subscales"]
    weights -= full["minima"] * full["subminima"]
    return nn.PackedMatrix(bits=bits, columns=columns, **arrays), weights[:, :columns]


HALF = {"scales": (32, "float16")}
TWO_LEVELS = {"scales": (256, "float16"), "subscales": (32, "uint8")}
TWO_LEVELS |= {"minima": (256, "float16"), "subminima": (32, "uint8")}
LAYOUTS = {
    "4 bits": (37, 96, 4, HALF),
    "8 bits, long rows": (5, 2080, 8, HALF),
    "5 bits, two levels": (9, 512, 5, TWO_LEVELS),
    "6 bits, signed": (7, 256, 6, {"scales": (256, "bfloat16"), "subscales": (16, "int8")}),
    "bytes, zeros, padded": (
        3,
        48,
        4,
        {"scales": (16, "float32"), "zeros": (16, "uint8")},
        "u1",
        41,
    ),
    "short blocks": (3, 24, 8, {"scales": (8, "float32")}, "u1"),
}


def inputs(*shape):
    return np.random.default_rng(0).integers(-8, 9, shape).astype("f4") / 8


@pytest.mark.parametrize("layout", LAYOUTS)
def test_products_and_rows(layout):
    matrix, weights = sample(*LAYOUTS[layout])
    for lead in (), (2, 3), (0,):
        x = inputs(*lead, weights.shape[1])
        np.testing.assert_allclose(matrix.linear(x).numpy(), x @ weights.T, 1e-6, 1e-3)
    indices = np.array([[2, 0], [-1, 2]])
    np.testing.assert_array_equal(matrix.take(indices).numpy(), weights[indices])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_inputs_that_are_views(dtype):
    matrix, weights = sample(*LAYOUTS["4 bits"])
    x = pw.asarray(inputs(96, 2)).astype(dtype).T
    assert matrix.linear(x).dtype == x.dtype
    np.testing.assert_allclose(matrix.linear(x, "float32").numpy(), inputs(96, 2).T @ weights.T)


@pytest.mark.parametrize(
    ("count", "rows", "padded", "numbers"),
    [
        (70, 5201, 48, {"scales": (16, "float16"), "minima": (16, "float16")}),
        (130, 11201, 32, HALF),
    ],
)
def test_many_inputs(count, rows, padded, numbers):
    matrix, weights = sample(rows, padded, 4, numbers)
    x = inputs(count, padded)
    np.testing.assert_allclose(matrix.linear(x).numpy(), x @ weights.T, atol=1e-5)


def test_no_floats_of_the_matrix_are_made_for_one_input_or_kept_for_many():
    matrix, _ = sample(512, 256, 4, HALF)
    for count in 1, 8:
        x = pw.asarray(inputs(count, 256))
        pw.eval(x, *matrix.buffers())
        matrix.linear(x).numpy()
        before = pw.stats()
        result = matrix.linear(x)
        result.numpy()
        after = pw.stats()
        assert after.live_bytes - before.live_bytes <= result.nbytes
        assert after.host_fallbacks == before.host_fallbacks
        if count == 1 or result.device.kind == "webgpu":
            assert after.dispatches - before.dispatches == 1


def test_nan_stays_in_its_row():
    matrix, _ = sample(*LAYOUTS["4 bits"])
    x = inputs(6, 96)
    x[4, 50] = np.nan
    assert (np.isnan(matrix.linear(x).numpy()) == (np.arange(6) == 4)[:, None]).all()


def test_transforms_over_several_bands(monkeypatch):
    monkeypatch.setattr(packed, "BAND", 16 * 64)
    matrix, weights = sample(35, 64, 4, HALF)
    x = inputs(3, 64)
    for function in pw.jit(matrix.linear), pw.vmap(matrix.linear):
        for _ in range(3):
            np.testing.assert_allclose(function(pw.asarray(x)).numpy(), x @ weights.T)
    gradient = pw.grad(lambda x: (matrix.linear(x) ** 2).sum())(pw.asarray(x))
    np.testing.assert_allclose(gradient.numpy(), 2 * x @ weights.T @ weights, 1e-5, 1e-3)


@pytest.mark.parametrize("bits", [4, 5, 8])
def test_rounding_beats_scaling_by_the_extreme(bits):
    weights = np.random.default_rng(0).standard_normal((40, 90)).astype("f4")
    weights[0], top = 0, 2 ** (bits - 1)
    found = nn.PackedMatrix.from_float(weights, f"q{bits}").dequantize().numpy()
    assert not found[0].any()
    blocks = np.pad(weights[1:], [(0, 0), (0, 6)]).reshape(-1, 32)
    scales = np.take_along_axis(blocks, abs(blocks).argmax(1)[:, None], 1) / -top
    plain = np.rint(blocks / scales).clip(-top, top - 1) * scales
    assert np.linalg.norm(found - weights) < np.linalg.norm(plain - blocks)
