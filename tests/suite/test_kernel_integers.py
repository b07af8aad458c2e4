"""The integers of kernels and vectorized functions are Python's, or raise `OverflowError`."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import pyweb_tensor as pw
from pyweb_tensor._src.compiler import statements as ir
from pyweb_tensor._src.graph.primitives import elementwise as ops

MAX = 2**31 - 1
EDGES = [-MAX - 1, -46341, -1, 0, 3, 46341, 2**30, MAX]
PAIRS = list(itertools.product(EDGES, repeat=2))
# Each is one operation that can overflow.
OPERATIONS = [
    "a + b",
    "a * b",
    "-a",
    "a // (b or 1)",
    "3 * a + 2",
    *(
        pytest.param(text, marks=pytest.mark.slow)
        for text in (
            *("a - b", "abs(a)", "a + 5", "7 - a", "a * -3", "a << 4", "a << b % 70", "a**3"),
            *("a ** (b % 5)", "2 ** (b % 70)", "sum((a, b))", "math.prod((a, b))", "round(a, -1)"),
            *("np.multiply(a, b)", "pw.square(a)", "np.abs(a)", "int(a // 4096 * 8192.0)"),
        )
    ),
]
FORMS = [
    *(f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "&", "|", "^", "<")),
    *("({} // ({} or 3))", "({} % ({} or -7))", "({} << {} % 40)", "({} >> {} % 40)"),
    *("({} ** 2)", "-({})", "~({} + 0)", "abs({})", "min({}, {})", "max({}, {})", "({} % 1024)"),
    *("({} + 1 if a < 9 else {})", "(b - 1 if b >= a else {})", "({} // 8)", "int({})"),
]
CONSTANTS = ["1", "(-3)", "65536", "0x7FFFFFFF", "0xFFFFFFFF", "2**40", "0xFFFFFFFFFFFFFFFF"]


def define(*lines):
    source, space = "\n    ".join(lines), {"pw": pw, "np": np, "math": math}
    exec(source, space)
    return space["f"], source


def fits(value, dtype):
    return np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


def outcome(compute):
    try:
        return compute().tolist()
    except OverflowError:
        return OverflowError


def launched(kernel, rows, dtype):
    out = pw.zeros(len(rows), dtype)
    kernel(out, pw.tensor(np.array(rows, dtype)), grid=len(rows))
    return out


def as_kernel(expression):
    start = "def f(out, x):", "i = pw.global_id(0)", "a, b = x[i]"
    f, source = define(*start, f"out[i] = {expression}")
    return pw.kernel(f), source


def in_python(expression, rows):
    whole = type("whole", (), {"multiply": int.__mul__, "square": lambda x: x * x, "abs": abs})
    return [
        eval(expression, {"a": a, "b": b, "np": whole, "pw": whole, "math": math}) for a, b in rows
    ]


@pytest.mark.parametrize("dtype", ["int32", pytest.param("int64", marks=pytest.mark.slow)])
@pytest.mark.parametrize("expression", OPERATIONS)
def test_an_operation_raises_just_where_its_result_does_not_fit(expression, dtype):
    wide = [-(2**63), -3037000500, -1, 0, 3, 3037000500, 2**62, 2**63 - 1]
    rows = PAIRS if dtype == "int32" else list(itertools.product(wide, repeat=2))
    if "8192.0" in expression:
        rows = [(a, b) for a, b in rows if abs(a) < 2**35 or a % 2**40 == 0]
    kernel, _source = as_kernel(expression)
    wanted = dict(zip(rows, in_python(expression, rows), strict=True))
    good = [row for row in rows if fits(wanted[row], dtype)]
    if "round" in expression:
        good = [row for row in good if row[0] > np.iinfo(dtype).min]
    assert launched(kernel, good, dtype).tolist() == [wanted[row] for row in good]
    bad = sorted(
        (row for row in rows if not fits(wanted[row], dtype)), key=lambda r: abs(wanted[r])
    )
    for row in [bad[0], *bad[1::9], bad[-1]]:
        with pytest.raises(OverflowError, match=f"(?s)^f: .* does not fit {dtype}.*line 4"):
            launched(kernel, [good[0], row], dtype).tolist()


@st.composite
def expressions(draw, depth=3):
    if not depth or draw(st.integers(0, 5)) == 0:
        return draw(st.sampled_from(["a", "b"] * 6 + CONSTANTS))
    form = draw(st.sampled_from(FORMS))
    return form.format(*(draw(expressions(depth - 1)) for _ in range(form.count("{}"))))


def check_expression(expression, dtype, seed):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    random = np.random.default_rng(seed)
    sizes = random.integers(low, high, (6, 2)) >> random.integers(
        0, 8 * low.bit_length() // 8, (6, 2)
    )
    rows = [(low, -1), (high, low), (2, 5), *map(tuple, sizes.tolist())]
    kernel, _source = as_kernel(expression)
    function, _also = define("def f(a, b):", f"return {expression}")
    vectorized = pw.vectorize(function)
    for row, wanted in zip(rows, in_python(expression, rows), strict=True):
        columns = np.array([row], dtype).T
        assert outcome(lambda: launched(kernel, [row], dtype)) in ([wanted], OverflowError), row  # noqa: B023
        assert outcome(lambda: vectorized(*columns)) in ([wanted], OverflowError), row  # noqa: B023


CASES = expressions(), st.sampled_from(["int8", "int32", "int32", "int64"]), st.integers(0, 99)


@settings(max_examples=3)
@given(*CASES)
def test_a_few_expressions(expression, dtype, seed):
    check_expression(expression, dtype, seed)


@pytest.mark.slow
@given(*CASES)
def test_many_expressions(expression, dtype, seed):
    check_expression(expression, dtype, seed)


def collatz(n):
    steps = 0
    while n > 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps


def factorial(n):
    product = 1
    for k in range(2, n + 1):
        product *= k
    return product


def test_a_vectorized_function_goes_on_in_64_bits():
    found = pw.vectorize(collatz)(pw.tensor([27, 113383, 837799]))
    assert (found.tolist(), found.dtype) == ([111, 247, 524], pw.int32)
    wide = pw.vectorize(factorial, otypes=[pw.int64])
    assert wide([5, 13, 20]).tolist() == list(map(math.factorial, [5, 13, 20]))
    with pytest.raises(OverflowError, match=r"(?s)factorial: .*int64.*product \*= k"):
        wide([21]).tolist()
    with pytest.raises(OverflowError, match=r"(?s)factorial: .*fit int32.*64 bits"):
        pw.vectorize(factorial)([13]).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "float64", "int64"])
def test_a_loop_that_can_fail_gives_any_dtype(dtype):
    f = pw.vectorize(lambda n: 3 - collatz(n), otypes=[dtype])
    wanted = np.array([3 - collatz(n) for n in range(1, 30)]).astype(dtype)
    np.testing.assert_array_equal(f(pw.arange(1, 30)).numpy(), wanted, strict=True)


@pytest.mark.parametrize(
    "expression",
    [
        "(a * 1103515245 + 12345) & 0x7FFFFFFF",
        "(a * b + 7) % 1000003",
        "((a * b & (1 << b % 41)) + 2**40) >> 20",
        "((a - 0xFFFFFFFF) + b * b) % 1000 + (a * a + 2**40 if b else b * b + 2**40) // 2**33",
        "((a ^ b) * 16777619 & 0xFFFFFFFF) >> 8",
        "(a * 0x9E3779B97F4A7C15 + b) % 2**64 >> 40",
    ],
)
def test_a_mask_or_a_modulus_makes_overflow_harmless(expression):
    kernel, _source = as_kernel(expression)
    assert launched(kernel, PAIRS, "int32").tolist() == in_python(expression, PAIRS)


def test_unsigned_integers_wrap():
    @pw.kernel
    def scramble(out, x):
        i = pw.global_id(0)
        h = pw.uint32(x[i] * 747796405) * 2891336453 + x[i]
        out[i] = h ^ x[i] * x[i]

    out = pw.zeros(len(EDGES), pw.uint32)
    scramble(out, pw.tensor(EDGES), grid=len(EDGES))
    assert out.tolist() == [((x * 747796405 * 2891336453 + x) ^ x * x) % 2**32 for x in EDGES]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(np.int16(128), "int8"), (2**31, "int32"), (np.uint32(2**31), "int32"), (3e9, "int32")],
)
def test_a_store_has_to_fit(value, dtype):
    @pw.kernel
    def put(out, x):
        out[0] = x

    out = pw.zeros(1, dtype)
    put(out, value // 2, grid=1)
    assert out.item() == value // 2
    put(out, value, grid=1)
    with pytest.raises(OverflowError, match=f"put: .*fit {dtype}"):
        out.item()


def test_a_constant_that_cannot_fit_is_refused_at_once():
    kernel, _source = as_kernel("2**31")
    with pytest.raises(OverflowError, match="2147483648 does not fit int32"):
        launched(kernel, PAIRS, "int32")


@pytest.mark.parametrize("dtype", ["int32", "int64", pytest.param("int8", marks=pytest.mark.slow)])
def test_atomic_sums(dtype):
    @pw.kernel
    def add(total, term):
        pw.atomic_add(total, pw.global_id(0) % 2, term)

    for sign in (1, -1):
        total, term = pw.zeros(2, dtype), sign * (np.iinfo(dtype).max // 50)
        add(total, term, grid=100)
        assert total.tolist() == [50 * term] * 2
        add(total, term, grid=40)
        with pytest.raises(OverflowError, match="atomic_add"):
            total.tolist()


def test_ranges_reach_the_ends_of_int32():
    def last(start):
        found = 0
        for k in range(start, MAX, 2**29 + 1):
            found = k
        for k in range(start, 2**40):
            if k > start + 2:
                return found % 1000 + k % 1000
        return 0

    assert pw.vectorize(last)(EDGES).tolist() == list(map(last, EDGES))


def test_an_overflow_ends_every_loop():
    @pw.kernel(workgroup=4)
    def doubling(out, limit):
        step = 1
        while step < limit:
            pw.barrier()
            step *= 2
        out[pw.local_id(0)] = step

    @pw.kernel
    def bits(out, n):
        n *= n
        while n != 1:
            n >>= 1
        out[0] = n

    for kernel in (doubling, bits):
        out = pw.zeros(4, pw.int32)
        kernel(out, MAX - 1, grid=1)
        with pytest.raises(OverflowError):
            out.tolist()


def test_an_overflowed_index_writes_nowhere_else():
    @pw.kernel
    def spread(x, factor):
        at = (pw.global_id(0) + 1) * abs(factor)
        if at < len(x):
            x[at] = 1

    whole = pw.zeros(16)
    spread(whole[8:], MAX, grid=2)  # The second index wraps around to -2.
    with pytest.raises(OverflowError, match="abs"):
        whole.tolist()
    whole._node.value.guards = ()
    assert whole[:8].tolist() == [0] * 8


def test_index_arithmetic_is_not_checked():
    @pw.kernel
    def flat(out, x):
        row, column = pw.global_id()
        at, turns = row * pw.grid_size(1) + column, 0
        while turns < 3:
            turns += 1
        if at < len(out) and column + 1 < len(x):
            out[at] = x[column + 1] * (2.0 * row - turns)

    out = pw.zeros(4)
    flat(out, pw.arange(3.0), grid=(2, 2))
    assert out.tolist() == [-3, -6, -1, -2]
    assert [compiled.checks for compiled in flat._compiled.values()] == [[]]


def statements_of(kernel):
    (compiled,) = kernel._compiled.values()
    return compiled.function, list(ir.walk(compiled.function.body))


def strided_sum(out, x, start, step, count):
    total = 0.0
    for k in range(count):
        total += x[start + k * step]
        out[1] = k
    out[0] = total


STRIDED_SUM = pw.kernel(strided_sum)


@pytest.mark.parametrize(
    ("start", "step", "count", "error"),
    [
        (0, 1, 20, None),
        (19, -1, 20, None),
        (-20, 2, 20, None),  # From the end, and then from the start.
        (99, MAX, 0, None),
        (0, 1, 21, IndexError),
        (20, -1, 5, IndexError),
        (-3, -9, 3, IndexError),
        (3, 2**30, 5, OverflowError),  # The last index wraps around to the first.
        (MAX, 1, 2, OverflowError),
    ],
)
def test_linear_indices_are_pythons_on_every_turn(start, step, count, error):
    x, out, wanted = [float(k * k) for k in range(20)], pw.zeros(2), [0, 0]
    STRIDED_SUM(out, pw.tensor(x), start, step, count, grid=1)
    if error:
        with pytest.raises(error, match="start"):
            out.tolist()
    else:
        strided_sum(wanted, x, start, step, count)
        assert out.tolist() == wanted


def test_linear_indices_are_checked_before_their_loop():
    kernel = pw.kernel(strided_sum)
    kernel(pw.zeros(2), pw.ones(4), 0, 1, 4, grid=1)
    _, statements = statements_of(kernel)
    fast, checked = (each.body for each in statements if isinstance(each, ir.For))
    assert ops.LESS in [getattr(each, "op", None) for each in checked]
    assert ops.LESS not in [getattr(each, "op", None) for each in fast]


@pytest.mark.parametrize("index", ["k * (19 - k)", "k * k - 19 * k", "x[k]", "k % 19 * 9"])
def test_other_indices_are_checked_on_every_turn(index):
    """Each is in range on the first turn and the last."""
    source = f"def f(x):\n    for k in range(len(x)):\n        x[{index}] = 0"
    exec(source, space := {})
    x = pw.tensor([0] + [50] * 18 + [0])
    pw.kernel(space["f"])(x, grid=1)
    with pytest.raises(IndexError):
        x.tolist()


def test_a_rising_counter_and_a_square_have_no_sign():
    def trials(out, x):
        n, d = x[0], 2
        while d * d <= n and n % d:
            d += 1
        out[0] = d

    kernel, out, wanted = pw.kernel(trials), pw.zeros(1, pw.int32), [0]
    for n in (-MAX - 1, -9, 0, 91, 97):
        kernel(out, pw.tensor([n]), grid=1)
        trials(wanted, [n])
        assert out.tolist() == wanted
    function, statements = statements_of(kernel)
    rests = [each.value for each in statements if getattr(each, "op", None) is ops.REMAINDER]
    assert [function.dtypes[value] for value in rests] == [pw.uint32]


def test_a_rising_counter_still_overflows():
    @pw.kernel
    def rise(out, x):
        total = 0
        while x[0]:
            total += x[0] & MAX
            out[0] = total % 7

    out = pw.zeros(1, pw.int32)
    rise(out, pw.tensor([2**29]), grid=1)
    with pytest.raises(OverflowError, match="total"):
        out.tolist()


def test_counters_are_checked_only_if_they_can_overflow():
    def count(out, x):
        total = 0
        for _ in range(4):
            for k in range(len(x)):
                total += x[k] > 0
                total -= step * (k & 1)
        out[()] = total

    out = pw.tensor(0)
    for step, is_checked in [(100, False), (2**28, True)]:
        kernel = pw.kernel(count)
        kernel(out, pw.arange(4), grid=1)
        assert out.item() == 12 - 8 * step
        assert [bool(compiled.checks) for compiled in kernel._compiled.values()] == [is_checked]
    kernel(out, pw.arange(6), grid=1)
    with pytest.raises(OverflowError, match="total -= step"):
        out.item()


@pytest.mark.parametrize("builtin", [math.erf, abs, math.floor, np.exp, round, float])
def test_builtins_are_vectorized(builtin):
    x = [-1.5, 0.25, 2.5]
    f = pw.vectorize(builtin)
    np.testing.assert_allclose(f(x).numpy(), list(map(builtin, x)), rtol=1e-6)
    assert f.__name__ == builtin.__name__


def test_a_builtin_that_kernels_lack_is_named():
    assert pw.vectorize(math.gcd)([12, -9], 6).tolist() == [6, 3]
    with pytest.raises(OverflowError, match=r"^abs: "):
        pw.vectorize(abs)([-MAX - 1]).tolist()
    with pytest.raises(pw.KernelError, match="factorial"):
        pw.vectorize(math.factorial)([3])
