"""Sizes that cross the edges of vectors, panels, blocks and tasks, and what is left to NumPy."""

import asyncio

import numpy as np
import pytest
from hypothesis import given, strategies as st
from support.compare import ALL_DTYPES, assert_equal, conv2d, counting, sample, small_ints

import pyweb_tensor as pw


@pytest.fixture(scope="module", params=[1, 3], autouse=True)
def threads(request, device):
    before = device.limits["threads"]
    assert asyncio.run(pw.init(threads=request.param)).limits["threads"] == request.param
    yield
    asyncio.run(pw.init(threads=before))


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8", "int64", "complex64"])
def test_a_product_of_several_blocks_and_slabs(dtype):
    a, b, bias = (small_ints(shape).astype(dtype) for shape in [(271, 261), (517, 261), 517])
    rows = [0, 5, 6, 137, 138, 263, 264, 270]
    found = pw.tensor(a) @ pw.tensor(b).T + pw.tensor(bias)
    assert_equal(found[rows], a[rows] @ b.T + bias)


@given(st.tuples(*[st.integers(1, 19)] * 4), st.booleans())
def test_small_products_write_nothing_beyond_their_edges(sizes, flipped):
    batch, rows, columns, length = sizes
    a, b = small_ints((batch, rows, length)), small_ints((batch, length, columns), seed=1)
    expected = np.full((batch, rows + 1, columns + 5), 7, np.float32)
    found, step = pw.tensor(expected), -1 if flipped else 1
    found[:, :rows, 1 : columns + 1] = pw.tensor(a)[:, ::step] @ pw.tensor(b)[..., ::step]
    expected[:, :rows, 1 : columns + 1] = a[:, ::step] @ b[..., ::step]
    assert_equal(found, expected)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_padded_convolution_of_several_blocks(stride):
    x, weight = small_ints((2, 30, 23, 25)), small_ints((7, 30, 3, 3))
    found = pw.conv2d(pw.tensor(x), pw.tensor(weight), stride=stride, padding=(1, 6))
    assert_equal(found, conv2d(x, weight, (stride, stride), (1, 6)))


@pytest.mark.parametrize("shape", [(300_001,), (1031, 263), (3, 100_003), (100_003, 3)])
def test_reductions_that_are_split(shape):
    x = small_ints(shape) + np.arange(shape[-1], dtype=np.float32) % 5
    for axis in (None, 0, -1):
        assert_equal(pw.tensor(x).sum(axis), x.sum(axis))
        assert_equal(pw.tensor(x).argmax(axis), x.argmax(axis))


def test_a_long_sum_loses_no_precision():
    assert_equal(pw.full(2**22 + 1, 0.1).copy().sum(), np.float32(0.1 * (2**22 + 1)), rtol=2e-7)


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_copies_leave_their_neighbours_alone(dtype):
    x = sample((131, 263), dtype)
    expected = sample((265, 135), dtype, seed=1)
    found = pw.tensor(expected)
    for target, source in ((found, pw.tensor(x)), (expected, x)):
        target[1:-1, 2:-2] = source.T
        target[::2, 1:8] = source[0, :7]
    assert_equal(found, expected)


def test_rows_wider_than_a_task_are_scattered_accumulated_and_scanned():
    expected, values, rows = small_ints((5, 2051)), small_ints((4, 2051), 1), [3, 0, 3, 4]
    found = pw.tensor(expected)
    for xp, base in ((pw, found), (np, expected)):
        base[[1, 4]] = values[:2]
        xp.add.at(base, rows, values)
    assert_equal(found.cumsum(0), expected.cumsum(0))


def test_a_kernels_atomics_hold_across_threads():
    @pw.kernel
    def count(bins, x):
        pw.atomic_add(bins, x[pw.global_id(0)], 1)

    x = np.random.default_rng(0).integers(0, 3, 200_000, np.int32)
    bins = pw.zeros(3, dtype=pw.int32)
    with counting() as work:
        count(bins, pw.tensor(x), grid=x.size)
        assert bins.tolist() == np.bincount(x).tolist()
    assert work.host_fallbacks == 0


def test_a_training_step_is_all_compiled():
    nn = pw.nn
    layers = nn.Conv2d(1, 3, 3), nn.BatchNorm2d(3), nn.GELU(), nn.MaxPool2d(2), nn.Dropout()
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(27, 4))
    optimizer = pw.optim.Adam(model.parameters())
    with counting() as work:
        logits = model(pw.random.randn(4, 1, 8, 8))
        nn.functional.cross_entropy(logits, pw.arange(4)).backward()
        optimizer.step()
        pw.eval(list(model.parameters()))
    assert (work.dispatches > 0, work.host_fallbacks) == (True, 0)


def test_a_routine_that_numpy_runs_is_counted():
    x = sample(100, "complex64")
    with counting() as work:
        assert_equal(pw.sort(pw.tensor(x) * 2) + 1, np.sort(x * 2) + 1)
    assert work.dispatches <= 3
    assert work.host_fallbacks == 1


def with_ties(shape, dtype):
    rng = np.random.default_rng(0)
    pool = rng.integers(0, 256, 200 * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    if pool.dtype.kind == "f":
        pool = np.append(pool, np.array([0, -0.0, np.inf, -np.inf, np.nan, -np.nan] * 5, dtype))
    return rng.choice(pool, shape)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "uint32", "uint64"])
@pytest.mark.parametrize("shape", [(700, 2), (300, 39), (3, 1001), (2, 150_001)])
def test_sorts_are_compiled_and_stable(shape, dtype):
    x = with_ties(shape, dtype)
    order = np.argsort(x, kind="stable")
    with counting() as work:
        assert_equal(pw.argsort(pw.tensor(x, dtype)).astype(order.dtype), order)
        assert (
            pw.sort(pw.tensor(x, dtype)).numpy().tobytes()
            == np.take_along_axis(x, order, 1).tobytes()
        )
    assert work.host_fallbacks == 0


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint64"])
@pytest.mark.parametrize("length", [1, 64, 301])
def test_searches_are_compiled(length, dtype):
    table, x = np.sort(with_ties(length, dtype)), with_ties(33_003, dtype)
    with counting() as work:
        for side in ("left", "right"):
            found = pw.searchsorted(pw.tensor(table, dtype), pw.tensor(x, dtype), side=side)
            assert found.tolist() == np.searchsorted(table, x, side).tolist()
    assert work.host_fallbacks == 0


@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-6), ("float64", 3e-15)])
@pytest.mark.parametrize("shape", [(2, 3), (131, 512), (90, 5, 154), (1, 13 * 1024)])
def test_fourier_transforms_are_compiled(shape, dtype, error):
    x, y = (sample(shape, dtype, seed) for seed in (0, 1))
    for name, data in [
        ("fftn", x + 1j * y),
        ("ifftn", x + 1j * y),
        ("rfftn", x),
        ("irfftn", x + 1j * y),
    ]:
        axes = {"s": shape, "axes": range(len(shape))}
        expected = getattr(np.fft, name)(data.astype(np.result_type(data, "f8")), **axes)
        with counting() as work:
            found = getattr(pw.fft, name)(pw.tensor(data, data.dtype), **axes).numpy()
        assert work.host_fallbacks == 0
        assert abs(found - expected).max() < error * abs(expected).max()


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 1e-3), ("float64", 1e-11)])
@pytest.mark.parametrize(("count", "size"), [(1, 1), (1301, 3), (2, 37)])
def test_small_systems_are_compiled(count, size, dtype, rtol):
    noise, b = sample((count, size, size), dtype), sample((count, size, 5), dtype, 1)
    a = (noise / size + np.eye(size, dtype=dtype) * 3)[:, ::-1] / 3  # Rows have to be exchanged.
    with counting() as work:
        for name, *args in [("solve", a, b), ("det", a), ("cholesky", a @ a.mT)]:
            found = getattr(pw.linalg, name)(*(pw.tensor(x, dtype) for x in args)).numpy()
            np.testing.assert_allclose(found, getattr(np.linalg, name)(*args), rtol, rtol / 100)
    assert work.host_fallbacks == 0


@pytest.mark.parametrize("share", [1e-4, 0.5, 1])
def test_masks_are_compiled(share):
    mask = np.random.default_rng(0).random(100_003) < share
    with counting() as work:
        assert pw.nonzero(pw.tensor(mask) & True)[0].tolist() == np.flatnonzero(mask).tolist()
    assert work.host_fallbacks == 0


@pytest.mark.parametrize(
    ("name", "dtype", "ulps"),
    [("power", "float32", 1), ("arctan2", "float32", 3)]
    + [(name, "float64", 4) for name in ("sin", "cos", "tanh")],
)
def test_vector_functions_are_accurate(name, dtype, ulps):
    rng, function = np.random.default_rng(0), getattr(np, name)
    spread = rng.standard_normal(300) * 10.0 ** rng.integers(-4, 3, 300)
    edges = [0, 1, 2, 3, 0.5, 1e-40, 1e-30, 1e30, 2**24 + 2, np.inf, np.nan]
    x = np.concatenate([spread, edges, np.negative(edges)]).astype(dtype)
    turns = np.arange(1, 400_000, 37) * (np.pi / 2)
    args = np.meshgrid(x, x) if function.nin == 2 else [np.concatenate([x, turns])]
    with np.errstate(all="ignore"):
        expected = function(*(a.astype(np.float64) for a in args)).astype(dtype)
    found = getattr(pw, name)(*(pw.tensor(a, dtype) for a in args)).numpy()
    info = np.finfo(dtype)
    np.testing.assert_allclose(found, expected, ulps * info.eps, info.smallest_subnormal)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()
