"""Every dtype through the engine: casts, promotion, packing, reductions and products."""

import itertools
import warnings

import numpy as np
import pytest
from support import compare
from support.compare import ALL_DTYPES, INTEGERS, assert_equal, resident, sample
from support.wide import FLOAT64_EDGES, assert_bits, floats, integer_edges, integers

import pyweb_tensor as pw
from pyweb_tensor._src.graph import errors

EVERY_DTYPE = [*ALL_DTYPES, "bfloat16"]
PACKED = ["bool", "int8", "uint8", "int16", "uint16", "float16", "bfloat16"]


def host(dtype):
    """What a tensor of this dtype is read as."""
    return np.dtype("float32" if dtype == "bfloat16" else dtype)


def to_bfloat16(values):
    """The float32 values, rounded to 8 significant bits with ties to even."""
    with np.errstate(all="ignore"):
        wide = values.astype(np.float32).astype(np.float64)
        scale = np.maximum(np.frexp(wide)[1], -125) - 8
        return np.ldexp(np.rint(np.ldexp(wide, -scale)), scale).astype(np.float32)


def converted(values, dtype):
    """NumPy's cast, with floats clamped on their way to integers, as it does in WebAssembly."""
    if values.dtype.kind == "c" and host(dtype).kind not in "bc":
        values = values.real
    if dtype == "bfloat16":
        return to_bfloat16(values)
    if values.dtype.kind == "f" and dtype in INTEGERS:
        via = np.iinfo(dtype if host(dtype).itemsize >= 4 else "int32")
        whole = map(int, np.nan_to_num(values.astype(np.float64)).tolist())
        values = np.array([min(max(n, via.min), via.max) for n in whole], via.dtype)
    with np.errstate(all="ignore"):
        return values.astype(dtype)


def hard_values(dtype):
    """Limits, ties and their neighbours; but no float32 subnormals, which may flush."""
    if dtype == "bool":
        return sample(50, dtype)
    if dtype in INTEGERS:
        return np.concatenate([integer_edges("int64"), integers(1000, "int64")]).astype(dtype)
    ties = np.multiply.outer([257.0, 259, 2049, 2051, 2**24 + 1], [1 - 2.0**-40, 1, 1 + 2.0**-40])
    parts = [FLOAT64_EDGES, ties.ravel(), [65519.99, 65520], floats(1000, exponents=(-30, 70))]
    values = converted(np.concatenate(parts), dtype)
    if values.dtype.kind == "c":
        values.imag = values.real[::-1]
    return values


def small_values(shape, dtype, seed=0):
    """Whole numbers whose sums and products are exact, or wrap, in any order."""
    real, imag = np.random.default_rng(seed).integers(-2, 3, (2, *shape))
    values = real + 1j * imag if host(dtype).kind == "c" else real > 0 if dtype == "bool" else real
    return values.astype(host(dtype))


def assert_holds(tensor, expected, dtype):
    assert tensor.dtype == getattr(pw, dtype)
    np.testing.assert_array_equal(tensor.numpy(), expected, strict=True, err_msg=dtype)


@pytest.mark.filterwarnings("ignore:converting complex")
@pytest.mark.parametrize("source", EVERY_DTYPE)
def test_every_cast(source):
    values = hard_values(source)
    tensor = pw.tensor(values, source)
    for target in EVERY_DTYPE:
        assert_holds(tensor.astype(target), converted(values, target), target)


@pytest.mark.parametrize("source", ["float64", "int64", "uint32"])
def test_uploads_round_to_bfloat16_as_casts_do(source):
    values = hard_values(source)
    assert_holds(pw.tensor(values, pw.bfloat16), to_bfloat16(values), "bfloat16")


def test_dropping_an_imaginary_part_warns():
    with pytest.warns(RuntimeWarning, match="discards the imaginary part"):
        assert pw.tensor([1 + 2j]).astype(pw.float32).tolist() == [1]


def test_promotion_is_numpys_but_for_uninvited_float64():
    for a, b in itertools.product(ALL_DTYPES, repeat=2):
        expected = np.promote_types(a, b).name
        if not {a, b} & {"float64", "complex128", "int64", "uint64"}:
            expected = {"float64": "float32", "complex128": "complex64"}.get(expected, expected)
        assert (pw.ones(1, a) * pw.ones(1, b)).dtype == expected, (a, b)


def test_promotion_of_bfloat16():
    table = {"bool": "bfloat16", "int8": "bfloat16", "int16": "float32", "int64": "float64"}
    table |= {"float16": "float32", "float64": "float64", "complex64": "complex64"}
    for other, expected in table.items():
        assert (pw.ones(1, pw.bfloat16) * pw.ones(1, other)).dtype == expected


@pytest.mark.parametrize("dtype", EVERY_DTYPE)
def test_scalars_are_weak(dtype):
    x, kind = pw.ones(1, dtype), host(dtype).kind
    assert (x * 2).dtype == ("int32" if kind == "b" else dtype)
    is_wide = dtype in ("int64", "uint64", "float64", "complex128")
    real = "float64" if is_wide else "float32"
    assert (x * np.float64(2)).dtype == (x * 2.0).dtype == (dtype if kind in "fc" else real)
    assert (x * 2j).dtype == ("complex128" if is_wide else "complex64")


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
def test_narrow_integers_wrap_after_each_op(dtype):
    def formula(xp, a, b):
        return xp.maximum(a * b // 3, -a) + ((a << (b & 31)) >> 2) + abs(a - b) % b + (~a) // b

    values = hard_values(dtype)
    assert_bits(formula, values, values[::-1].copy())


def test_bfloat16_rounds_after_each_op():
    a, b = (to_bfloat16(floats(2000, seed, (-30, 30))) for seed in (0, 1))
    result = pw.tensor(a, pw.bfloat16) * pw.tensor(b, pw.bfloat16) + 0.1
    assert_holds(result, to_bfloat16(to_bfloat16(a * b) + to_bfloat16(np.array(0.1))), "bfloat16")
    assert result.nbytes == 4000


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_types_accumulate_in_float32(dtype):
    ones = pw.tensor(np.ones(8192), dtype)
    assert (ones.sum().item(), (ones @ ones).item(), (ones * 16).mean().item()) == (8192, 8192, 16)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_arithmetic(dtype):
    a, b = sample(301, dtype), sample(301, dtype, seed=1)
    x, y = pw.tensor(a), pw.tensor(b)
    assert_equal(x * y / (x - 2j) + -y, a * b / (a - 2j) - b, atol=200 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [*PACKED, "int64", "complex64", "complex128"])
def test_strided_reads_and_overlapping_writes(dtype):
    values = converted(sample((7, 45), host(dtype).name), dtype)
    tensor = +pw.tensor(values, dtype) if dtype == "bfloat16" else resident(values)
    for x in (tensor, values):
        x[1::2, 1::3] = x[:-1:2, ::-3]
        x.reshape(-1)[1:] = x.reshape(-1)[:-1]
        x.reshape(-1)[4:11] = 1
        x[:, 5] = x[2, 8:15]
    assert_holds(tensor, values, dtype)
    assert_holds(pw.where(True, tensor.T[3:], tensor[0, 0]), values.T[3:], dtype)


@pytest.mark.parametrize("dtype", EVERY_DTYPE)
def test_reductions(dtype):
    values = small_values((5, 601), dtype)
    tensor = pw.tensor(values, dtype)
    kind = values.dtype.kind
    total = dtype if kind in "fc" else "uint64" if kind == "u" else "int64"
    assert_holds(tensor.sum(1), values.sum(1, host(total)), total)
    assert_holds(tensor.prod(0), values.prod(0, host(total)), total)
    if kind != "c":
        assert_holds(tensor.max(0), values.max(0), dtype)
        assert_holds(tensor.min(1), values.min(1), dtype)
        assert tensor.argmax(1).tolist() == values.argmax(1).tolist()


@pytest.mark.parametrize("dtype", EVERY_DTYPE)
def test_products_and_gathers(dtype):
    a, b = small_values((17, 9), dtype), small_values((9, 19), dtype, seed=1)
    assert_holds(pw.tensor(a, dtype) @ pw.tensor(b, dtype), a @ b, dtype)

    image, weight = small_values((1, 2, 5, 6), dtype), small_values((3, 2, 3, 3), dtype, seed=1)
    result = pw.conv2d(pw.tensor(image, dtype), pw.tensor(weight, dtype), padding=1)
    assert_holds(result, compare.conv2d(image, weight, padding=(1, 1)), dtype)

    rows = np.array([16, 0, -3, 5, 5], np.int32)
    assert_holds(pw.take(pw.tensor(a, dtype), pw.tensor(rows), axis=0), a[rows], dtype)


def test_python_types_as_dtypes():
    assert pw.tensor([0.1], dtype=float).tolist() == [0.1]
    made = [pw.zeros(1, dtype=kind).dtype for kind in (bool, int, float, complex)]
    assert made == [pw.bool, pw.int64, pw.float64, pw.complex128]


def test_the_default_dtypes_can_be_widened():
    try:
        pw.set_default_dtype(pw.float64)
        pw.set_default_dtype(pw.int64)
        assert_equal(pw.tensor([0.1]) * 3, np.array([0.1]) * 3)
        assert_equal(pw.arange(3) / 3, np.arange(3) / 3)
        assert_equal(pw.tensor([2**30] * 4, pw.int32).sum(), np.int64(2**32))
        assert (pw.ones(1, pw.int32) + pw.ones(1, pw.float32)).dtype == pw.float64
        assert pw.tensor(1j).dtype == pw.complex128
    finally:
        pw.set_default_dtype(pw.float32)
        pw.set_default_dtype(pw.int32)
    assert (pw.arange(3) / 3).dtype == pw.float32


def test_only_the_first_large_emulated_op_warns(device, monkeypatch):
    monkeypatch.setattr(errors, "_warned", set())
    large = pw.tensor(np.ones(2**18 + 3))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pw.eval(large[:100] + 1, large.astype(pw.float32) + 1, large.astype(pw.int64) + 1)
        assert not caught
        pw.eval(large + 1)
        pw.eval(large * 2)
    assert len(caught) == (device.kind in ("webgpu", "webgl"))
    assert all("add on 262147 float64" in str(warning.message) for warning in caught)
    assert all(warning.filename == __file__ for warning in caught)
