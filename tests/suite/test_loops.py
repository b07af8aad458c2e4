"""`scan`, `fori_loop`, `while_loop` and `cond` give what Python's own loops and branches give."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.compare import assert_equal, assert_same, counting, resident, sample, small_ints

import pyweb_tensor as pw


def looped(f, carry, xs, reverse=False):
    ys = []
    for x in xs[::-1] if reverse else xs:
        carry, y = f(carry, x)
        ys.append(y)
    return carry, np.stack(ys[::-1] if reverse else ys)


def smoothed(u, xp=pw):
    return 0.5 * u + 0.25 * (xp.roll(u, 1, 0) + xp.roll(u, -1, 0))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("length", "row"), [(1, (4,)), (2, ()), (5, (3,)), (6, (2, 4))])
def test_scan_goes_through_the_rows(length, row, reverse):
    xs, start = small_ints((length, *row)), small_ints(row, 1)

    def f(c, x):
        return c * 2 + x, c - x

    carry, ys = pw.scan(f, resident(start), resident(xs), reverse=reverse)
    expected = looped(f, start, xs, reverse)
    assert_equal(ys * carry, expected[1] * expected[0])
    assert_equal(ys, expected[1])
    assert_equal(carry, expected[0])


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "complex64"])
def test_rows_of_any_dtype(dtype):
    xs = sample((7, 3), dtype)
    last, earlier = pw.scan(lambda c, x: (x, c), pw.zeros(3, dtype), pw.tensor(xs))
    assert_equal(last, xs[-1])
    assert_equal(earlier, np.concatenate([np.zeros((1, 3), dtype), xs[:-1]]))


def test_trees_numbers_and_none():
    def f(carry, x):
        assert x["skip"] is None
        new = {"count": carry["count"] + 1, "total": carry["total"] + x["a"] * x["b"][0]}
        return new, [new["total"], None, 7]

    xs = {"a": np.arange(4, dtype="float32"), "b": (pw.arange(4),), "skip": None}
    carry, (totals, nothing, sevens) = pw.scan(f, {"total": 0, "count": 0}, xs)
    assert_equal(carry["total"], np.float32(14))
    assert_equal(carry["count"], np.int32(4))
    assert (totals.tolist(), nothing, sevens.tolist()) == ([0, 1, 5, 14], None, [7] * 4)
    assert pw.scan(lambda c, _: (c + 1, c), 0, length=3)[1].tolist() == [0, 1, 2]
    assert pw.fori_loop(0, 3, lambda i, n: n + (pw.arange(5) > i).sum(), 0).item() == 9


def test_no_turns_and_empty_tensors():
    carry, ys = pw.scan(lambda c, x: (c + 1, x * c), pw.ones(2), pw.ones((0, 2)))
    assert (carry.tolist(), ys.shape) == ([1, 1], (0, 2))
    (empty, n), ys = pw.scan(
        lambda c, x: ((c[0] + x, c[1] + 1), x), (pw.ones(0), 0), pw.ones((3, 0))
    )
    assert (empty.shape, n.item(), ys.shape) == ((0,), 3, (3, 0))
    assert pw.fori_loop(5, 2, lambda i, x: x + 1, 1.5).item() == 1.5
    assert pw.while_loop(lambda x: x < 0, lambda x: x + 1, resident(np.float32(2))).item() == 2
    assert pw.fori_loop(0, 9, lambda i, x: x, pw.ones(2) * 3).tolist() == [3, 3]


@settings(max_examples=12)
@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(0, 3)), min_size=3, max_size=3
    ),
    st.integers(2, 7),
    st.booleans(),
)
def test_carries_may_change_places_in_any_way(recipe, turns, is_while):
    def body(i, c):
        forms = (lambda a, b: a, lambda a, b: a + b, lambda a, b: a[::-1] - b, lambda a, b: a[::-1])
        return tuple(forms[form](c[a], c[b]) for a, b, form in recipe)

    expected = starts = tuple(small_ints(8, seed) for seed in range(3))
    for i in range(turns):
        expected = body(i, expected)
    tensors = tuple(map(resident, starts))
    found = pw.fori_loop(0, resident(np.int32(turns)) if is_while else turns, body, tensors)
    for tensor, array in zip((*found, *tensors), (*expected, *starts), strict=True):
        assert_equal(tensor, array)


def test_the_index_reads_and_writes_rows():
    table = small_ints((6, 3))
    rows = pw.tensor(table)

    def body(i, out):
        out[i] = out[i - 1] + rows[i] * i
        return out

    expected = np.zeros((6, 3), "float32")
    for i in range(2, 6):
        expected[i] = expected[i - 1] + table[i] * i
    start = pw.zeros((6, 3))
    assert_equal(pw.fori_loop(2, 6, body, start), expected)
    assert_equal(pw.fori_loop(resident(np.int32(2)), 6, body, start), expected)
    assert not start.any()


def test_the_index_holds_both_bounds():
    for lower, upper in (-3, 2), (2**33, 2**33 + 2), (pw.tensor(250, "uint8"), 260):
        assert pw.fori_loop(lower, upper, lambda i, n: n + i, 0).item() == sum(range(lower, upper))


def test_products_reductions_and_routines_in_a_body():
    w, xs = sample((8, 8)) / 3, sample((5, 2, 8), seed=1)

    def f(xp, w):
        def turn(h, x):
            h = xp.tanh(h @ w.T + x)
            return h - h.mean(), xp.sort(h, axis=-1).cumsum(0)

        return turn

    found = pw.scan(f(pw, pw.tensor(w)), pw.zeros((2, 8)), xs)
    for tensor, array in zip(found, looped(f(np, w), np.zeros((2, 8), "f4"), xs), strict=True):
        assert_same(tensor, array, atol=1e-5)


@pytest.mark.parametrize("start", [1, 2, 6, 27])
def test_while_loop_stops_at_the_right_turn(start):
    n, turns, u = start, 0, np.arange(4.0, dtype="float32")
    while n != 1:
        n, turns, u = n // 2 if n % 2 == 0 else 3 * n + 1, turns + 1, np.roll(u, 1)

    def body(state):
        n, turns, u = state
        return pw.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), turns + 1, pw.roll(u, 1)

    found = pw.while_loop(lambda s: s[0] != 1, body, (start, 0, pw.arange(4.0)))
    assert [x.tolist() for x in found] == [1, turns, u.tolist()]


def test_loops_and_branches_nest():
    def program(fori_loop, while_loop, cond):
        def halved(x):
            return while_loop(lambda x: x > 20, lambda x: x // 2, x)

        def inner(i, x):
            return fori_loop(0, 3, lambda j, y: y * 2 + i - j, x)

        def outer(i, x):
            return cond(i % 3 == 1, halved, lambda x: fori_loop(0, i, inner, x) % 1000, x)

        return fori_loop(0, 3, lambda k, x: fori_loop(0, 5, outer, x + k), 1)

    def fori_loop(lower, upper, body, x):
        for i in range(lower, upper):
            x = body(i, x)
        return x

    def while_loop(goes_on, body, x):
        while goes_on(x):
            x = body(x)
        return x

    expected = program(fori_loop, while_loop, lambda p, a, b, x: a(x) if p else b(x))
    assert program(pw.fori_loop, pw.while_loop, pw.cond).item() == expected


def test_cond_takes_one_branch():
    x = resident(np.arange(3.0, dtype="float32"))
    for pred in (True, 0, 2.5, x[1] > 0, x[0] > 0):
        found = pw.cond(pred, lambda a: {"y": a, "n": 1}, lambda a: {"n": a.sum(), "y": -a}, x)
        wanted = ([0, 1, 2], 1) if pred else ([0, -1, -2], 3)
        assert (found["y"].tolist(), found["n"].item()) == wanted


def test_a_guard_in_a_body_raises_only_for_a_turn_that_runs():
    table = resident(np.arange(1.0, 6.0, dtype="float32"))
    with pytest.raises(IndexError, match="index 5 is out of range"):
        pw.fori_loop(0, 8, lambda i, total: total + table[i], 0.0).item()
    with pytest.raises(IndexError, match="index 5 is out of range"):
        pw.while_loop(lambda i: table[i] > 0, lambda i: i + 1, 0).item()
    assert pw.fori_loop(0, resident(np.int32(5)), lambda i, t: t + table[i], 0.0).item() == 15

    def safe(i):
        return pw.cond(i < 5, lambda: table[i], lambda: 0)

    assert pw.fori_loop(0, 8, lambda i, total: total + safe(i), 0.0).item() == 15
    assert safe(pw.tensor(7)).item() == 0
    assert pw.vmap(safe)(pw.arange(3, 7)).tolist() == [4, 5, 0, 0]
    with pytest.raises(IndexError, match="index -9 is out of range"):
        safe(pw.tensor(-9)).item()


def test_each_turn_draws_its_own_numbers():
    def draws():
        inner = lambda c, _: (c, pw.random.rand(2))  # noqa: E731
        return pw.scan(lambda c, _: pw.scan(inner, c, length=4), 0, length=4)[1].numpy()

    pw.random.seed(0)
    first, second = draws(), draws()
    assert len(np.unique([first, second])) == 64
    pw.random.seed(0)
    assert (draws() == first).all()
    tries = pw.while_loop(lambda s: s[0] < 0.9, lambda s: (pw.random.rand(), s[1] + 1), (0.0, 0))
    assert tries[0].item() >= 0.9


def test_a_kernel_of_threads_runs_in_a_body():
    @pw.kernel
    def add_index(out):
        i = pw.global_id(0)
        out[i] += i

    def body(_, x):
        add_index(x, grid=4)
        return x

    assert pw.fori_loop(0, 5, body, pw.zeros(4)).tolist() == [0, 5, 10, 15]


def test_under_jit_a_replay_takes_new_numbers_and_tensors():
    state = pw.ones(4)

    @pw.jit
    def advance(rate, limit):
        state[...] = pw.fori_loop(0, 3, lambda i, u: u * rate + i, state)
        return pw.while_loop(lambda x: x.sum() > limit, lambda x: x / 2, state)

    expected = np.ones(4, "float32")
    for rate, limit in (2.0, 10.0), (1.0, 1000.0), (0.5, 3.0), (3.0, 7.0):
        for i in range(3):
            expected = expected * rate + i
        halved = expected
        while halved.sum() > limit:
            halved = halved / 2
        assert_equal(advance(rate, limit), halved)
        assert_equal(state, expected)
    assert pw.fori_loop(0, 3, pw.jit(lambda i, x: x * 2 + i), 1).item() == 12


def test_vmap_of_loops_and_branches():
    xs, w = small_ints((3, 5, 2)), small_ints(2, 1)

    def f(c, x):
        return (c[0] * w + x, c[1] + 1), c[0] + c[1]

    (last, count), ys = pw.vmap(lambda xs: pw.scan(f, (pw.ones(2), 0.0), xs))(xs)
    expected = [looped(f, (np.ones(2, "f4"), 0.0), rows) for rows in xs]
    assert_equal(last, [carry[0] for carry, _ in expected])
    assert_equal(ys, [stack for _, stack in expected])
    assert count.tolist() == [5] * 3

    def doublings(x):
        return pw.while_loop(lambda s: s[0] < 20, lambda s: (s[0] * 2, s[1] + 1), (x, 0))

    assert [x.tolist() for x in pw.vmap(doublings)(pw.tensor([1, 7, 30]))] == [
        [32, 28, 30],
        [5, 2, 0],
    ]
    shared = pw.vmap(lambda x, p: pw.cond(p, lambda: x * 2, lambda: 5), (0, None))
    assert shared(pw.arange(3), resident(np.True_)).tolist() == [0, 2, 4]
    assert shared(pw.arange(3), resident(np.False_)).tolist() == [5, 5, 5]
    powers = pw.vmap(lambda x: pw.fori_loop(0, resident(np.int32(3)), lambda _, y: y * x, 1))
    assert powers(pw.arange(3)).tolist() == [0, 1, 8]


def test_gradients_are_those_of_the_python_loop():
    def step(w, h, x):
        gate, new = pw.split(h @ w + x, 2, -1)
        return pw.sigmoid(gate) * h + pw.tanh(new)

    def scanned(inputs):
        w, h, xs = inputs
        return pw.scan(lambda h, x: (step(w, h, x),) * 2, h, xs)[1].sum()

    def plain(inputs):
        w, h, xs = inputs
        return sum((h := step(w, h, x)).sum() for x in xs)

    inputs = [pw.tensor(sample(shape) / 2) for shape in ((3, 6), (2, 3), (5, 2, 6))]
    for found, expected in zip(pw.grad(scanned)(inputs), pw.grad(plain)(inputs), strict=True):
        assert_equal(found, expected.numpy(), rtol=1e-4, atol=1e-5)


def test_a_loop_runs_once_for_all_of_its_results():
    a, b = pw.fori_loop(0, 10, lambda _, c: (c[0] + 1, c[1] * 2), (pw.zeros(4), pw.ones(4)))
    assert a.tolist() == [10] * 4
    with counting() as change:
        assert b.tolist() == [1024] * 4
    assert change.dispatches == 0


def test_a_turn_of_a_stencil_is_one_dispatch_in_flat_memory():
    def body(_, u):
        padded = pw.pad(u, 1)
        return 0.5 * u + 0.25 * (padded[2:] + padded[:-2])

    start, peaks = resident(sample(1024)), []
    for turns in (10, 301):
        pw.reset_peak_bytes()
        with counting() as change:
            found = pw.fori_loop(0, turns, body, start).numpy()
        peaks.append(change.peak_bytes)
        assert turns <= change.dispatches <= turns + 2
    assert peaks[0] == peaks[1]
    expected = sample(1024)
    for _ in range(301):
        expected = np.convolve(expected, [0.25, 0.5, 0.25], "same")
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: pw.scan(lambda c, x: (c + x, None), 0.0, pw.ones((3, 2))),
            pw.ShapeError,
            r"new carry has shape \(2,\), but has to have \(\)",
        ),
        (
            lambda: pw.fori_loop(0, 2, lambda i, c: [c[0] / 2], [pw.arange(2)]),
            TypeError,
            r"carry\[0\] is float32, but has to be int32",
        ),
        (
            lambda: pw.while_loop(lambda c: c["a"] < 1, lambda c: {"b": 1}, {"a": 0}),
            TypeError,
            r"keys \['b'\], but has to match a dict with the keys \['a'\]",
        ),
        (
            lambda: pw.while_loop(lambda c: c < 1, lambda c: c + 1, pw.zeros(2)),
            pw.ShapeError,
            "has to be one bool",
        ),
        (lambda: pw.scan(lambda c, x: c, 0, length=2), TypeError, "has to return a pair"),
        (
            lambda: pw.scan(lambda c, x: (c, x), 0, (pw.ones(2), pw.ones(3))),
            pw.ShapeError,
            r"2 for xs\[0\], 3 for xs\[1\]",
        ),
        (lambda: pw.scan(lambda c, x: (c, x), 0), ValueError, "no xs"),
        (lambda: pw.fori_loop(0, 2.5, lambda i, c: c, 0), TypeError, "upper is float32"),
        (
            lambda: pw.cond(True, lambda: pw.ones(2), lambda: pw.ones(3)),
            pw.ShapeError,
            r"false_fun's result has shape \(3,\)",
        ),
        (
            lambda: pw.cond(pw.ones(2) > 0, lambda: 1, lambda: 2),
            pw.ShapeError,
            "has to be one value",
        ),
        (
            lambda: pw.fori_loop(0, 2, lambda i, c: c + 1 if i else c, 0),
            pw.JitError,
            "fori_loop: .* no values to read",
        ),
    ],
)
def test_a_mismatch_is_named_at_the_call(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_index_and_numbers_take_the_spelling_of_the_arrays():
    from pyweb_tensor import numpy as xp, torch

    assert pw.fori_loop(0, 3, lambda i, x: x + i / 3, xp.zeros(1)).tolist() == [1.0]
    found = pw.scan(lambda c, x: (c + x, c), 0.0, xp.arange(3) / 3)
    assert isinstance(found[1], xp.ndarray) and all(x.dtype == "float64" for x in found)
    sums = pw.scan(lambda c, x: (c + x.sum(dim=0), c.float()), 0, torch.ones(2, 3))[1]
    assert isinstance(sums, torch.Tensor) and sums.tolist() == [0, 3]


@pytest.mark.parametrize(
    "statement",
    [
        "u[i] += u[i - 1]",
        "row = u[i]; row *= 2; u[i][0] = i",
        "u[i : i + 2] += u[i + 1 : i + 3]",
        "u[i % 2 : i % 2 + 3, 0] += 1",
        "u[0, :2] += u[2 * i : 2 * (i + 1), 1]",
        "u[..., None, i + 1 : i + 4 : 2] *= -1",
        "u[[0, 2], i : i + 2] = u[i : i + 2, i + 1 : i + 3].T",
    ],
)
def test_views_at_the_index(statement):
    def body(i, u):
        exec(statement, {"i": i, "u": u})
        return u

    u = small_ints((6, 6))
    found = pw.fori_loop(0, 3, body, resident(u))
    for i in range(3):
        body(i, u)
    assert_equal(found, u)


def test_a_slice_at_the_index_has_to_fit_and_keep_its_length():
    x = pw.ones(4)
    for first, last in ((0, 4), (-1, 2)):
        with pytest.raises(IndexError, match="start of a slice"):
            pw.fori_loop(first, last, lambda i, s: s + x[i : i + 2].sum(), 0.0).item()
    for part in (lambda i: x[:i], lambda i: x[i : 2 * i], lambda i: x[i + 2 : i : -1]):
        with pytest.raises(pw.JitError, match="fixed length"):
            pw.fori_loop(0, 2, lambda i, s, part=part: s + part(i).sum(), 0.0)
