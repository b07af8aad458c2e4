"""`view`, `shape`, `flags` and the like, and `pad`'s and `reduceat`'s cases, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

import pyweb_tensor as pw

NAMES = ["uint8", "int16", "float16", "int32", "float32", "uint64", "float64", "complex64"]


@pytest.fixture(autouse=True)
def on_the_device():
    before = pw.stats().host_fallbacks
    yield
    assert pw.stats().host_fallbacks == before or pw.default_device().kind == "wasm"


@pytest.mark.parametrize(
    "old, new",
    [
        *zip(NAMES, NAMES[1:] + NAMES[:1], strict=True),
        ("float32", "uint8"),
        ("complex128", "int16"),
        ("bool", "uint32"),
        ("uint8", "int8"),
    ],
)
def test_a_view_as_another_dtype_shares_its_bytes(old, new):
    results = []
    for xp in (np, pw):
        x = xp.asarray((np.arange(48).reshape(3, 16) % 7 * 1.37).astype(old))
        seen = x[::2, 8:].view(new)
        first = np.array(seen).tobytes()
        seen[1, 0] = 1
        x[0, 9] = 1
        results.append((first, seen.shape, np.array(seen).tobytes(), np.array(x).tobytes()))
    assert results[0] == results[1]


def test_a_view_that_does_not_fit_is_refused():
    for x in (pw.zeros(3, "uint8"), pw.zeros((4, 4), "uint8").T):
        with pytest.raises(ValueError, match="last axis"):
            x.view("uint32")
    with pytest.raises(pw.GradientError):
        pw.ones(2).requires_grad_().view("int32")


STATEMENTS = [
    "row = a[1]; a.shape = 6; row[0] = 9; r = a",
    "r = a[:, 1:]; r.shape = (2, 1, 2); r[0] = 9; r = r.shape, a",
    "a.resize(2, 4, refcheck=False); r = a",
    "a.resize((2,), refcheck=False); r = a",
    "r = a.base is None, a[0].base is a, a.T[1:].base is a",
    "r = [(x.flags.c_contiguous, x.flags['F'], x.flags.owndata) for x in (a, a.T, a[:, 1], a[0])]",
    "r = xp.broadcast_to(a, (2, 2, 3)).flags.writeable, a.flags['WRITEABLE']",
    "r = a.item(4), a.item(-1), a.item(1, 0), a.T.item((2, 1)), a.T.item(1)",
    "r = a.flat > 2, a.T.flat <= 3, a.flat.copy()",
    "f = a.T.flat; r = next(f), next(f), f.index, f.coords, len(list(f))",
    "a.flat = [7, 8]; a.T.flat[:2] = [1, 2, 3]; r = a",
    "r = a.byteswap(), a.astype('complex64').byteswap().byteswap(), a.byteswap(True) is a, a",
    "r = a.view('>i4'), a.view(np.ndarray), a.view().base is a",
    "r = a.astype('int8', 'F', 'same_kind').flags.f_contiguous",
    "r = {5: 'last'}[a.argmax()], {a.max(): 1}[5], len({a[0, 1], a[1, 0] - 2, 1.0})",
]


@pytest.mark.parametrize("statement", STATEMENTS)
def test_as_an_array_does(statement):
    def plain(x):
        return [*map(plain, x)] if isinstance(x, (list, tuple)) else np.array(x).tolist()

    results = []
    for xp in (np, pw):
        names = {"xp": xp, "np": np, "a": xp.array([[0, 1, 2], [3, 4, 5]], "int32")}
        exec(statement, names)
        results.append(plain(names["r"]))
    assert results[0] == results[1]


def test_what_an_array_refuses_is_refused():
    a = pw.zeros((2, 3))
    row = a[1]
    with pytest.raises(AttributeError, match="reshape"):
        a.T.shape = 6
    with pytest.raises(ValueError, match="has views"):
        a.resize(2)
    with pytest.raises(TypeError, match="unhashable"):
        hash(row)


@pytest.mark.parametrize("sep", ["", ","])
def test_tofile(tmp_path, sep):
    pw.arange(6.0).reshape(2, 3).T.tofile(tmp_path / "x", sep)
    assert np.fromfile(tmp_path / "x", "float32", sep=sep).tolist() == [0, 3, 1, 4, 2, 5]


PAIRS = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=2, max_size=2)
MODES = st.sampled_from(
    [
        {"mode": "linear_ramp"},
        {"mode": "linear_ramp", "end_values": (5, -40)},
        {"mode": "median"},
        {"mode": "median", "stat_length": 2},
        {"mode": "maximum", "stat_length": ((1, 2), (3, 9))},
        {"mode": "mean", "stat_length": (2, 1)},
        {"mode": "reflect", "reflect_type": "odd"},
        {"mode": "symmetric", "reflect_type": "odd"},
        {"mode": "symmetric", "reflect_type": "even"},
    ]
)


@given(PAIRS, MODES, st.integers(1, 4), st.sampled_from(["float32", "int16"]))
def test_pad(widths, options, rows, dtype):
    x = np.random.default_rng(rows).integers(-50, 50, (rows, 3)).astype(dtype)
    found, expected = pw.pad(pw.tensor(x), widths, **options), np.pad(x, widths, **options)
    np.testing.assert_allclose(found.numpy(), expected, 1e-5, 1e-4, strict=True)


@given(
    st.sampled_from(["add", "maximum", "bitwise_xor", "logical_and"]),
    st.lists(st.integers(0, 36), max_size=6),
    st.integers(0, 1),
)
def test_reduceat(name, starts, axis):
    x = np.random.default_rng(0).integers(-9, 9, (37, 2), "int64")
    x = x.T if axis else x
    found = getattr(pw, name).reduceat(pw.tensor(x), starts, axis)
    expected = getattr(np, name).reduceat(x, np.array(starts, int), axis)
    np.testing.assert_array_equal(found.numpy(), expected, strict=True)


def test_reduceat_has_a_gradient_and_checks_its_indices():
    w = pw.ones(5).requires_grad_()
    (pw.add.reduceat(w, [1, 4]) * pw.tensor([2.0, 3.0])).sum().backward()
    assert w.grad.tolist() == [0, 2, 2, 2, 3]
    with pytest.raises(IndexError, match="out of bounds"):
        pw.add.reduceat(w, [5])
