"""A vectorized function gives what the same Python gives on each element."""

import cmath
import functools
import math
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyweb_tensor as pw

INTEGERS = np.arange(-9, 14, dtype=np.int32)
FLOATS = np.linspace(-3, 3, 25, dtype=np.float32)


def agrees(function, *arrays, rtol=0):
    found = pw.vectorize(function)(*map(pw.tensor, arrays))
    wanted = [function(*row) for row in zip(*(x.tolist() for x in arrays), strict=True)]
    found = np.stack([x.numpy() for x in found], 1) if isinstance(found, tuple) else found.numpy()
    assert_allclose(found, wanted, rtol=rtol, atol=rtol)


@pw.vectorize
def clamp01(x):
    return 0.0 if x < 0.0 else min(x, 1.0)


def test_it_broadcasts_and_fuses():
    blend = pw.vectorize(lambda a, b, t=0.25: a + (b - a) * t)
    x, y = pw.tensor(FLOATS[:, None]), pw.tensor(FLOATS[:4])
    pw.eval(x, y)
    before = pw.stats().dispatches
    found = (clamp01(blend(x * 2, b=y)) + 1).numpy()
    assert pw.stats().dispatches <= before + 1
    a = FLOATS[:, None] * 2
    assert_allclose(found, np.clip(a + (FLOATS[:4] - a) * 0.25, 0, 1) + 1, rtol=1e-6)
    assert clamp01(pw.zeros((0, 3))).shape == (0, 3)
    assert clamp01([-1.0, 0.5]).tolist() == [0, 0.5]
    assert clamp01(x).sum().item() == pytest.approx(np.clip(FLOATS, 0, 1).sum())


def test_a_list_comprehension_is_written_out_and_keeps_its_names_to_itself():
    def lowest_three(n):
        k, best = 100, [99 for _ in range(3)]
        for turn in range(6):
            new = (n * turn + 3) % 7
            best = [min(max(a, new), b) for a, b in zip((-1, *best), best)]  # noqa: B905
        cross = [k * b if b > 1 else -n for k in range(4) if k != 2 for b in best[:k]]
        return (*best, sum(cross), len(cross), k)

    agrees(lowest_three, INTEGERS)


def test_a_loop_runs_on_no_value_but_those_of_its_operands():
    """A lane past the last element would hold 0, from which this never ends."""

    def steps(n):
        count = 0
        while n != 1:
            n, count = 3 * n + 1 if n % 2 else n // 2, count + 1
        return count

    x, counted = np.arange(1, 16, dtype=np.int32).reshape(3, 5), pw.vectorize(steps)
    wanted = np.vectorize(steps)(x)
    assert_array_equal(counted(x), wanted)
    assert_array_equal(counted(x).sum(1), wanted.sum(1))
    assert_array_equal(pw.pad(counted(x), 1), np.pad(wanted, 1))
    assert_array_equal(counted(pw.tensor(x) @ x.T), np.vectorize(steps)(x @ x.T))


def first_factor(n):
    for d in range(2, n):
        if n % d == 0:
            return d
    return n


def test_control_flow():
    def f(n):
        total, steps = 0, 0
        while abs(n) > 1:
            steps += 1
            if steps > 20:
                break
            elif n % 2:
                n = 3 * n + 1
                continue
            n //= 2
        else:
            total = 100
        for k in range(n + 7, -3, -2):
            if k < n + 7:
                total += previous * k  # noqa: F821
            previous = k  # noqa: F841
        if 0 < steps <= 5 != n:  # noqa: SIM108
            late = first_factor(steps + 20)
        else:
            late = -first_factor(steps)
        a, *_, (b, c) = steps, 0, 0, divmod(total, -7)
        for at, weight in enumerate((3, 5, 7)):
            a, b = b, a + at * weight
        return a, b, c, late, (n and steps) or -1, (n > 0) + (n in (1, -1)), (4, 5, 6)[n % 3 - 3]

    agrees(f, INTEGERS)


@pytest.mark.slow
def test_a_name_takes_the_type_that_python_gives_it():
    def f(n):
        x = 0
        for _ in range(n):
            x += 0.5
        n = n / 4
        return x, n // 0.75, n % -0.75, int(n), round(n), math.floor(n), 2**-1, math.ldexp(n, 2)

    agrees(f, INTEGERS)


def test_a_large_constant_widens_an_integer():
    agrees(lambda x: (x * 2654435761 & 0xFFFFFFFF) + (x in range(3)), INTEGERS)


def test_floats_keep_their_order_and_their_nans():
    def f(x):
        square = x * x
        return square - square, x + 1e8 - 1e8, not square < 4, square + square <= 8, x > 2, x >= 2

    x = np.array([np.nan, -np.nan, np.inf, -np.inf, -3, -0.0, 1, 2, 2.0000002], np.float32)
    with np.errstate(invalid="ignore"):
        assert_array_equal([y.numpy() for y in pw.vectorize(f)(x)], np.array([*map(f, x)]).T)


def test_a_compensated_sum_is_not_simplified():
    def f(x):
        total = lost = x * 0
        for _ in range(1000):
            term = x - lost
            after = total + term
            total, lost = after, (after - total) - term
        return total

    agrees(f, np.array([0.1, 1 / 3], np.float32), rtol=2e-7)


def test_any_name_works():
    def größe(fn, var):
        let, loop, __x, p, main, f32, λ = 1, 2, 3, 4, 5, 6, 7
        return fn + var * let + loop + __x + p + main + f32 + λ

    agrees(größe, INTEGERS, INTEGERS)


@pytest.mark.slow
def test_math():
    def f(x):
        return (
            math.sin(x) + math.tan(x / 3) * math.pi + math.atan2(x, 2) + np.exp(x),
            math.erf(x),
            (x * x + 1) ** -1.5 + (x + 4) ** 0.3 + math.log(x + 4, 3) + math.hypot(x, 1),
            abs(cmath.sqrt(complex(x, 1)) * 2j) + math.isnan(x) + math.gcd(int(x * 4), 6),
        )

    agrees(f, FLOATS, rtol=1e-5)


@pytest.mark.parametrize(
    "dtype",
    [
        "uint8",
        "int64",
        "float64",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("int8", "int16", "uint32", "uint64", "float16")
        ),
    ],
)
def test_dtypes_follow_numpy(dtype):
    def f(x):
        total = 0
        for _ in range(3):
            total = total * 7 + x
        return total // 3 if x > 5 else total

    x = (np.arange(12, dtype=np.int64) * (10**10 + 1 if "64" in dtype else 11)).astype(dtype)
    items = x.astype(np.int32) if dtype in ("int8", "int16") else x  # They grow, as Python's do.
    with np.errstate(over="ignore"):
        assert_array_equal(pw.vectorize(f)(x).numpy(), np.array([*map(f, items)]), strict=True)


def test_python_numbers_are_as_wide_as_the_tensors():
    scale = pw.vectorize(lambda x, a, n: (x * a + 0.1, n * n))
    tenth, square = scale(pw.ones(2, dtype=pw.float64), 0.1, 100_000)
    assert tenth.tolist() == [0.2, 0.2]
    assert square.tolist() == [10**10] * 2
    assert pw.vectorize(lambda x: x > 1, otypes=[np.int8])(INTEGERS).dtype == np.int8


GAIN = 2


def test_captured_values_are_never_stale(monkeypatch):
    table, settings, offset = np.array([1, 2], np.int32), types.SimpleNamespace(shift=[0]), 0

    def helper(x):
        return x + offset

    def f(x):
        return helper(x * GAIN) + table[x % 2] + settings.shift[0]

    compiled = pw.vectorize(f)
    for change in range(6):
        monkeypatch.setitem(globals(), "GAIN", 3 if change >= 1 else 2)
        table[1] += change == 2
        settings.shift[0] += change == 3
        offset += change == 4
        assert compiled(INTEGERS).tolist() == [f(x) for x in INTEGERS.tolist()]


def test_jit_follows_a_captured_value(monkeypatch):
    scaled = pw.vectorize(lambda x: x * GAIN)

    @pw.kernel
    def shift(x):
        x[pw.global_id(0)] += offset

    @pw.jit
    def both(x):
        shift(y := scaled(x), grid=1)
        return y

    for gain, offset in [(2, 0), (2, 0), (3, 0), (3, 1)]:
        monkeypatch.setitem(globals(), "GAIN", gain)
        assert both(pw.ones(1)).item() == gain + offset


def test_numpys_arrays_make_pythons_numbers_64_bits():
    import pyweb_tensor.numpy as xp

    @pw.kernel
    def ratio(out, x):
        out[0] = x[0] * x[0] / 10**9

    x, out = xp.array([10**5], np.int32), xp.zeros(1, np.float32)
    square, third = pw.vectorize(lambda x: (x * x, x / 3))(x)
    ratio(out, x, grid=1)
    assert (square.item(), third.item(), out.item()) == (10**10, 10**5 / 3, 10)
    assert isinstance(square, xp.ndarray)


def test_run_time_errors_are_pythons():
    def unbound(x):
        if x > 0:
            y = x
        return y

    assert pw.vectorize(unbound)([1, 2]).tolist() == [1, 2]
    with pytest.raises(UnboundLocalError, match="return y"):
        pw.vectorize(unbound)([1, 0]).numpy()
    with pytest.raises(IndexError, match="out of bounds"):
        pw.vectorize(lambda i: (1, 2)[i])([0, 2]).numpy()


def test_gradients_are_refused_or_custom():
    x = pw.tensor([-1.0, 0.5, 2.0])
    with pytest.raises(pw.GradientError, match="custom_gradient"):
        pw.grad(lambda x: clamp01(x).sum())(x)

    clamped = pw.custom_gradient(lambda g, _, x: g * ((x > 0) & (x < 1)))(clamp01)
    assert pw.grad(lambda x: clamped(x).sum())(x).tolist() == [0, 1, 0]


def test_captured_matrices_mean_what_they_do_in_numpy():
    square, wide, v = np.arange(9.0).reshape(3, 3) ** 2, np.arange(6.0).reshape(2, 3), np.ones(3)

    def f(x):
        products = (square @ (x, 1, 2))[1], (v @ square)[0], np.dot(wide, square * x)[1, 2]
        return sum(products), square[:, 0][1] + square[1:, 1][0] * (wide.T - x)[2, 1]

    agrees(f, FLOATS, rtol=1e-6)


def test_functions_of_constants_and_optional_arguments():
    def f(x):
        never = math.sqrt(-1) if x > 10 else math.factorial(4)
        return (
            never + np.round(x, 1) + np.clip(x, None, 1) + math.prod((x, 2)) + cmath.phase(x + 1j)
        )

    agrees(f, FLOATS, rtol=1e-5)


def test_a_vectorized_helper_means_what_it_does_outside():
    halved = pw.vectorize(lambda x: x / 2, otypes=[pw.int32])
    with_gradient = pw.custom_gradient(lambda g, y, x: g)(halved)

    @functools.wraps(halved)
    def shifted(x):
        return halved(x) + 100

    def every(x):
        return halved(x) * 1.0, with_gradient(x), shifted(x)

    x = pw.arange(6.0)
    for ours, expected in zip(pw.vectorize(every)(x), every(x), strict=True):
        assert ours.tolist() == expected.tolist()
    assert pw.vectorize(shifted)(x).tolist() == [100, 100, 101, 101, 102, 102]
