"""The rules of each spelling: which dtype a result has, and that its value is then NumPy's."""

import contextvars
import warnings

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.calls import dtypes_or
from support.compare import assert_equal, counting, resident

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import NUMPY

WIDE = {"int64", "uint64", "float64", "complex128"}
TIMES = np.int64([1_700_000_001, 1_700_000_003, 1_700_000_008])

ONE = """
    sqrt exp log1p arctan cbrt fabs rint square sum prod nansum cumsum cumprod mean nanmean var
    median average diff gradient sort max count_nonzero sinc
"""
TWO = "dot outer convolve union1d searchsorted isin append"
WITH_NUMBERS = """
    add subtract multiply divide floor_divide maximum fmin hypot arctan2 copysign less equal
"""
INDEXING = ("searchsorted", "count_nonzero")
TOTALS = ("sum", "prod", "nansum", "cumsum", "cumprod")
NUMBERS = [True, 3, 2.5, np.int64(3), np.uint8(3), np.int32(3), np.float32(2.5), np.float64(1.25)]


@st.composite
def calls(draw):
    """The name of a function, and its operands."""

    def array():
        dtype = draw(st.sampled_from([d for d in dtypes_or("int64", "float32") if d[0] != "c"]))
        return np.sort(draw(st.lists(st.integers(1, 5), min_size=3, max_size=3))).astype(dtype)

    name = draw(st.sampled_from(f"{ONE} {TWO} {WITH_NUMBERS}".split()))
    if name in ONE.split():
        return name, [array()]
    is_number = name in WITH_NUMBERS.split() and draw(st.booleans())
    operands = [array(), draw(st.sampled_from(NUMBERS)) if is_number else array()]
    return name, operands[::-1] if draw(st.booleans()) else operands


def answers(name, operands, call):
    """Ours and NumPy's, or two Nones if NumPy refuses."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            expected = np.asarray(getattr(np, name)(*operands))
        except TypeError:
            return None, None
    if name in INDEXING or (expected.dtype.kind in "iu" and name in TOTALS):
        expected = expected.astype(f"{expected.dtype.kind}8")  # Pyodide's NumPy gives 32 bits.
    tensors = [pw.tensor(x) if isinstance(x, np.ndarray) else x for x in operands]
    return call(getattr(pw, name), *tensors), expected


def tolerance(*dtypes):
    floats = [np.finfo(dtype).eps for dtype in map(np.dtype, dtypes) if dtype.kind == "f"]
    return 8 * max(floats, default=0)


@settings(max_examples=150, derandomize=True)
@given(calls())
def test_numpys_spelling_has_numpys_dtypes(call):
    found, expected = answers(*call, NUMPY.call)
    if found is not None:
        slack = tolerance(expected.dtype)
        assert_equal(found, expected, slack, slack)


@settings(max_examples=150, derandomize=True)
@given(calls())
def test_pw_differs_only_by_float32s_rounding(call):
    name, operands = call
    found, expected = answers(name, operands, lambda function, *args: function(*args))
    if found is None:
        return
    arrays = [x.dtype for x in operands if isinstance(x, np.ndarray)]
    is_index = name in INDEXING
    is_default = arrays == [bool] and int in map(type, operands)
    if (expected.dtype.kind != "f" and not (is_index or is_default)) or (
        expected.dtype.kind == "f" and WIDE & {dtype.name for dtype in arrays}
    ):
        assert found.dtype == expected.dtype
    else:
        assert found.dtype.itemsize <= 4
    slack = tolerance(expected.dtype, found.dtype)
    np.testing.assert_allclose(found.numpy().astype(float), expected, slack, slack)


@pytest.mark.parametrize(
    "total",
    [
        lambda xp, x: x.sum(),
        lambda xp, x: x.reshape(2, -1).sum(1, keepdims=True),
        lambda xp, x: xp.nansum(x, initial=5),
        lambda xp, x: xp.sum(x, where=x > 0),
        lambda xp, x: x[:2].prod(),
        lambda xp, x: x.cumsum(),
        lambda xp, x: x[:2].cumprod(),
        lambda xp, x: xp.add.reduce(x, initial=1),
        lambda xp, x: xp.add.accumulate(x),
        lambda xp, x: xp.multiply.reduce(x[:2]),
        lambda xp, x: x.reshape(2, -1).trace(),
    ],
)
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "uint32"])
def test_integer_totals_have_64_bits_and_leave_float32_alone(total, dtype):
    x = np.full(70_000, np.iinfo(dtype).max, dtype)
    found = total(pw, pw.tensor(x))
    assert_equal(found, total(np, x.astype("uint64" if dtype[0] == "u" else "int64")))
    assert (pw.ones(1) / found).dtype == (found / 2).dtype == pw.float32


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, t: t.mean(),
        lambda xp, t: t - 1.7e9,
        lambda xp, t: t - [1.7e9 + 0.5] * 3,
        lambda xp, t: t / 7,
        lambda xp, t: t + xp.ones(3, "float32"),
        lambda xp, t: t > xp.full(3, 1.7e9, "float32"),
        lambda xp, t: xp.sqrt(t),
        lambda xp, t: xp.log2(t),
        lambda xp, t: xp.median(t[:2]),
        lambda xp, t: xp.percentile(t, 30),
        lambda xp, t: xp.average(t, weights=[0.1, 0.2, 0.7]),
        lambda xp, t: xp.linspace(t[0], t[2], 5),
        lambda xp, t: xp.histogram(t, 3)[1],
        lambda xp, t: xp.bincount([0, 1, 1], t),
        lambda xp, t: xp.interp([0.3], [0, 1, 2], t),
        lambda xp, t: xp.interp(1_700_000_002.5, t, [0, 1, 2]),
        lambda xp, t: xp.searchsorted(t, 1_700_000_002.5) == 1,
        lambda xp, t: xp.where(t > t[0], t, 0.5),
        lambda xp, t: xp.clip(t, 1_700_000_001.5, None),
        lambda xp, t: xp.concatenate([t, [0.1]]),
        lambda xp, t: t @ [0.1, 0.2, 0.3],
        lambda xp, t: xp.linalg.norm(t),
        lambda xp, t: xp.fft.fft(t)[0],
        lambda xp, t: xp.trapezoid(t),
        lambda xp, t: (t * 1000).astype(int if xp is pw else "int64"),
        lambda xp, t: xp.array([TIMES[0], TIMES[1]]).mean(),
        lambda xp, t: xp.array([1_700_000_001_000, 0.5]),
        lambda xp, t: xp.arange(t[0], t[2], 0.5),
        lambda xp, t: xp.arange(TIMES[0], TIMES[2]).mean(),
        lambda xp, t: xp.array(t[0].item() * 1000) / 7,
        lambda xp, t: xp.arange(2**40, 2**40 + 3) / 7,
        lambda xp, t: xp.arange(3, dtype="int32") + np.int64(1_700_000_001) - 0.5,
        lambda xp, t: (t > 0).sum().astype("int64") / 7,
        lambda xp, t: (t > 0).sum(dtype="int64") / 7,
        lambda xp, t: ((t > 0).cumsum() + t) / 7,
        lambda xp, t: ((t > 0).cumsum(dtype=None if xp is pw else "int64") + 2**40) / 7,
    ],
)
def test_64_bit_integers_never_pass_through_float32(call):
    assert_equal(call(pw, pw.tensor(TIMES)), call(np, TIMES), rtol=1e-14)


def test_a_write_keeps_a_tensor_as_wide_as_it_was_asked_to_be():
    asked, counts = pw.zeros(3, int), pw.tensor([True, False, True]).cumsum()
    asked[...] = counts
    counts[counts == 1] = 7
    counts[0] = 3
    counts += 1
    assert ((asked / 3).dtype, (counts / 3).dtype) == (pw.float64, pw.float32)
    counts[:] = TIMES
    assert_equal(counts / 3, TIMES / 3, rtol=1e-15)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, mask: x / mask.sum(),
        lambda x, mask: x / mask.sum(1, keepdims=True),
        lambda x, mask: x / mask.sum(1)[:, None],
        lambda x, mask: x * (mask.sum() / 7),
        lambda x, mask: x * (1.0 - mask.sum() / mask.size),
        lambda x, mask: x / (mask.sum() + 1e-8),
        lambda x, mask: x / (2 * mask.sum() - 1),
        lambda x, mask: x / pw.maximum(mask.sum(), 1),
        lambda x, mask: x / mask.sum().clip(1),
        lambda x, mask: x / pw.where(mask.sum(0) > 0, mask.sum(0), 1),
        lambda x, mask: x / pw.sqrt(mask.sum()),
        lambda x, mask: x / pw.log2(mask.sum()),
        lambda x, mask: x / mask.sum() ** 0.5,
        lambda x, mask: x / mask.sum(0).max(),
        lambda x, mask: x / pw.sort(mask.sum(0))[[0, 2, 1]],
        lambda x, mask: x / pw.stack([mask.sum(), mask[0].sum(), mask[1].sum()]),
        lambda x, mask: x - mask.sum(0).mean() - mask.sum(0).std() - pw.median(mask.sum(0)),
        lambda x, mask: x @ mask.sum(0),
        lambda x, mask: x.astype(pw.uint8).sum(1) / 3,
        lambda x, mask: x.astype(pw.uint8).sum() / mask.sum(),
        lambda x, mask: x / np.sqrt(2),
        lambda x, mask: x / np.int64(10**9),
        lambda x, mask: pw.divide(np.int64(3), x),
        lambda x, mask: mask.sum() / np.int64(3),
        lambda x, mask: pw.arange(3) / np.int64(3),
        lambda x, mask: pw.linspace(0, np.int64(3), 4),
    ],
)
def test_float32_programs_stay_in_float32(call):
    found = call(pw.arange(1.0, 7).reshape(2, 3), pw.tensor([[True, False, True], [True] * 3]))
    assert found.dtype == pw.float32
    assert "float64" not in str(pw.explain(found))


def test_a_count_stays_weak_once_it_is_stored():
    count = (pw.arange(5) > 1).sum()
    assert count.item() == 3
    assert (pw.ones(2) / count).dtype == pw.result_type(count, pw.float32) == pw.float32


def test_a_count_is_one_kernel_of_32_bit_additions():
    mask, whole = resident(np.ones((64, 64), bool)), resident(np.ones((64, 64), np.int32))
    assert "int64" not in str(pw.explain(pw.ones(64) / mask.sum(0)))
    assert "plan of 1 kernel" in str(pw.explain(whole.sum(1)))
    with counting() as work:
        assert whole.sum().item() == mask.sum().item() == 4096
    assert not work.host_fallbacks


def test_totals_do_not_cancel_in_float32():
    total, pixels = pw.arange(100_000).sum(), pw.full(100_001, 255, pw.uint8).sum()
    assert (total - 4_999_949_999.5).item() == 0.5
    assert (total % 1000.0).item() == 0
    assert (pixels - pw.full(100_000, 255).sum()).item() == 255
    assert (pw.ones(1) * (pixels - total)).dtype == pw.float32
    assert_equal(pw.tensor(TIMES.tolist()) - 1.7e9, np.float32([1, 3, 8]))


def test_a_replay_notices_a_number_that_would_cancel():
    shift = pw.jit(lambda x, by: x - by)
    times = pw.tensor(TIMES.tolist())
    assert shift(times, 0.5).dtype == pw.float32
    assert shift(times, 1.7e9).tolist() == [1, 3, 8]


def test_numpys_integer_scalars_widen_integers():
    small = pw.tensor([200], pw.uint8)
    assert_equal(small * np.int64(2), np.int64([400]))
    assert_equal(pw.multiply(np.int64(2**40), small), np.int64([200 * 2**40]))
    assert pw.tensor(np.int64(2)).dtype == pw.int64


def test_floats_that_float32_cannot_hold_take_64_bits():
    for numbers in (1e40, [1.0, -1e300], [1e-50, 0.0], [np.inf, 1e39]):
        assert_equal(pw.tensor(numbers), np.float64(numbers))
    assert_equal(pw.arange(3) * 1e40, np.arange(3) * 1e40)
    assert_equal(pw.logspace(30, 50, 3), np.logspace(30, 50, 3))
    assert pw.tensor([np.inf, np.nan, 1e-50, 3e38]).dtype == pw.float32


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x, out: xp.divide(x, 7, out=out),
        lambda xp, x, out: xp.sqrt(x, out),
        lambda xp, x, out: xp.add([0.1, 0.2], x, out=out),
        lambda xp, x, out: xp.stack([x, x + 1]).mean(0, out=out),
        lambda xp, x, out: xp.full((3, 2), 0.1, "float32").sum(0, out=out),
    ],
)
def test_a_float64_target_gets_every_digit(call):
    x = np.int32([2**24 + 1, 3])
    assert_equal(call(pw, pw.tensor(x), pw.zeros(2, float)), call(np, x, np.zeros(2)), rtol=1e-15)


@pytest.mark.parametrize("name", ["mean", "nanmean", "var"])
def test_integer_means_are_truncated(name):
    x = np.int32([[1, 2, 8], [-7, -3, 2]])
    assert_equal(getattr(pw, name)(x, 1, "int32"), getattr(np, name)(x, 1, "int32"))


def test_integer_weights_are_counted_exactly():
    weights = pw.tensor([2**24, 1, 1, -(2**24)])
    assert_equal(pw.bincount([0, 0, 0, 0], weights), np.float32([2]))


def test_a_spelling_holds_for_one_call_in_one_context():
    seen = []

    def inside():
        seen.extend([contextvars.Context().run(pw.zeros, 1).dtype, pw.zeros(1).dtype])
        raise KeyError

    with pytest.raises(KeyError):
        NUMPY.call(inside)
    assert [*seen, pw.zeros(1).dtype] == [pw.float32, pw.float64, pw.float32]


def test_plans_and_gradients_do_not_depend_on_the_spelling_that_builds_them():
    def built():
        x = pw.linspace(0.1, 0.9, 6).reshape(2, 3).requires_grad_()
        parts = pw.erf(x), pw.sinc(x), x.softmax(), x.cumprod(1), pw.sort(x), x.max(0), x.prod(0)
        return x, sum(part.sum() for part in (*parts, pw.fft.fft(x).abs(), x[[0, 0]], x.clip(0.2)))

    def plan(x, y):
        forward = str(pw.explain(y))
        y.backward()
        return forward, str(pw.explain(x.grad)), x.grad.tolist()

    assert NUMPY.call(plan, *built()) == plan(*built())
