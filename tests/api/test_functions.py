"""The values of the elementwise functions, against NumPy."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.compare import ALL_DTYPES, INTEGERS, assert_equal, sample

import pyweb_tensor as pw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPECIAL = [0.0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 30, -200, np.inf, -np.inf, np.nan]
UFUNCS = sorted(
    name
    for name in pw.__all__
    if isinstance(getattr(np, name, None), np.ufunc)
    and isinstance(getattr(pw, name), pw.ufunc)
    and getattr(np, name).__name__ == name
)
INVERSES = ["arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"]
SHARED = [*INVERSES, "tan", "sinh", "cosh", "log2", "log10", "sign"]
REAL = [*SHARED, "exp2", "cbrt", "radians", "degrees"]
COMPLEX = [*SHARED, "absolute", "sqrt", "exp", "log", "sin", "cos", "tanh", "rint"]
# Long shaders are slow to compile, so a GPU runs a few of them.
ON_A_GPU = {
    "float64": ["cosh", "log10"],
    "complex64": ["absolute", "arccos", "arctanh", "sign", "sin", "tanh"],
    "complex128": ["absolute"],
}


@pytest.fixture
def on_cpu(device):
    return device.kind == "cpu"


def whole_range(dtype, seed, count=400):
    """Values of every size, and crowds near 0, 1, and the point where exp overflows."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    if np.dtype(dtype).kind == "c":
        values = whole_range(info.dtype, seed).astype(dtype)
        values.imag = whole_range(info.dtype, seed + 1)
        return values
    groups = [
        2.0 ** rng.uniform(info.minexp, info.maxexp - 0.01, count),
        2.0 ** rng.uniform(-12, 12, count),
        1 + rng.choice([-1, 1], count) * 2.0 ** rng.uniform(-info.nmant, 0, count),
        rng.uniform(0, 1.02 * np.log(float(info.max)), count),
    ]
    sizes = rng.permutation(np.concatenate(groups))
    return (sizes * rng.choice([-1, 1], sizes.size)).astype(dtype)


def assert_near(tensor, expected, epsilons=8):
    """Within some roundings of the exact size, with NaN and the infinities in the same places."""
    actual = tensor.numpy()
    info = np.finfo(actual.dtype)
    rounded = expected.astype(actual.dtype)
    finite = np.isfinite(rounded)
    bound = epsilons * info.eps * np.abs(expected[finite]) + 2 * info.tiny
    assert (np.abs(actual[finite] - expected[finite]) <= bound).all()
    for got, wanted in ((actual.real, rounded.real), (actual.imag, rounded.imag)):
        np.testing.assert_array_equal(got[~np.isfinite(wanted)], wanted[~np.isfinite(wanted)])


def operands(name, dtype, seed):
    count = getattr(np, name).nin
    if np.dtype(dtype).kind in "fc":
        arrays = [sample(24, dtype, seed + at) for at in range(count)]
    else:
        arrays = [np.random.default_rng(seed + at).integers(-9, 9, 24) for at in range(count)]
        arrays = [
            (abs(x) if dtype[0] == "u" or name == "power" else x).astype(dtype) for x in arrays
        ]
    if name == "ldexp":
        arrays[1] = np.arange(-12, 12, dtype=np.int32)
    if name == "spacing" and dtype == "float16":  # There alone, NumPy steps upwards.
        arrays[0] = abs(arrays[0])
    if name == "reciprocal":
        arrays[0][arrays[0] == 0] = 1
    return arrays


@pytest.mark.parametrize("name", UFUNCS)
@settings(max_examples=3)
@given(seed=st.integers(0, 2**16))
def test_every_ufunc_on_every_dtype(name, device, seed):
    function = getattr(np, name)
    accepted = [d for d in ("float32", "int16") if f"{np.dtype(d).char}" in "".join(function.types)]
    for dtype in ALL_DTYPES if device.kind == "cpu" else accepted[:1]:
        if (name, dtype) == ("conjugate", "bool"):  # It stays bool, where NumPy gives int8.
            continue
        arrays = operands(name, dtype, seed)
        try:
            expected = function(*arrays)
        except TypeError:
            with pytest.raises(pw.DTypeError):
                getattr(pw, name)(*map(pw.tensor, arrays))
            continue
        actual = getattr(pw, name)(*map(pw.tensor, arrays))
        pairs = zip(actual, expected, strict=True) if function.nout > 1 else [(actual, expected)]
        for at, (got, wanted) in enumerate(pairs):
            if wanted.dtype.kind in "fc" and (
                dtype in ("bool", *INTEGERS) or name == "float_power"
            ):
                widened = [x.astype(got.dtype) for x in arrays[:1]] + arrays[1:]
                if name != "ldexp":
                    widened = [x.astype(got.dtype) for x in arrays]
                wanted = np.reshape(function(*widened), (function.nout, -1))[at].astype(got.dtype)
                is_kept = dtype[0] in "fc" or dtype.endswith("64")
                assert got.dtype == np.promote_types(dtype if is_kept else "f4", "f4")
            slack = 16 * np.finfo(wanted.dtype).eps if wanted.dtype.kind in "fc" else 0
            assert_equal(got, wanted, rtol=slack, atol=slack * name.startswith("log"))


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_accuracy_over_the_whole_range(dtype, on_cpu):
    is_complex = dtype.startswith("complex")
    names = COMPLEX if is_complex else REAL
    if is_complex:
        special = [complex(a, b) for a, b in itertools.product(SPECIAL[:-3], repeat=2)]
    x = np.concatenate([whole_range(dtype, 0), np.array(special if is_complex else SPECIAL, dtype)])
    for name in names if on_cpu else ON_A_GPU.get(dtype, names):
        expected = getattr(np, name)(x.astype("complex128" if is_complex else "float64"))
        if name == "arccosh" and not is_complex:
            expected[x < 1] = np.nan  # Pyodide's C library gives numbers for some.
        assert_near(getattr(pw, name)(pw.tensor(x)), expected)


inf, nan, pi = np.inf, np.nan, np.pi


@pytest.mark.parametrize(
    "name, cases",
    [
        ("sqrt", [(-4, 0, 0, 2), (-4, -0.0, 0, -2), (nan, inf, inf, inf), (-inf, 1, 0, inf)]),
        ("exp", [(inf, 0, inf, 0), (-inf, inf, 0, 0), (nan, -0.0, nan, -0.0), (1, inf, nan, nan)]),
        ("expm1", [(1e-20, 1e-20, 1e-20, 1e-20), (-inf, nan, -1, 0), (inf, 0, inf, 0)]),
        ("log", [(-0.0, 0, -inf, pi), (-1, -0.0, 0, -pi), (nan, inf, inf, nan)]),
        ("log1p", [(1e-20, 1e-20, 1e-20, 1e-20), (-1, 0, -inf, 0), (-inf, 1, inf, pi)]),
        ("sinh", [(-inf, nan, inf, nan), (-inf, 0, -inf, 0), (1, inf, nan, nan)]),
        ("cosh", [(inf, 0, inf, 0), (inf, nan, inf, nan), (1, inf, nan, nan)]),
        ("tanh", [(inf, nan, 1, 0), (0, inf, 0, nan), (nan, 0, nan, 0), (-200, 0, -1, 0)]),
        ("arccos", [(0, nan, pi / 2, nan), (-inf, inf, 0.75 * pi, -inf), (1, 0, 0, -0.0)]),
        ("arctanh", [(1, 0, inf, 0), (inf, nan, 0, nan), (1, inf, 0, pi / 2)]),
        ("sign", [(0, 0, 0, 0), (3, -4, 0.6, -0.8), (nan, 1, nan, nan), (inf, 1, 1, 0)]),
    ],
)
def test_complex_special_cases(name, cases):
    table = np.array(cases, np.float32)
    result = getattr(pw, name)(pw.tensor(table[:, :2].copy().view(np.complex64))).numpy()
    actual, expected = result.view(np.float32), table[:, 2:]
    np.testing.assert_allclose(actual, expected, rtol=2e-6)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize(
    "name", ["hypot", "logaddexp", "logaddexp2", "heaviside", "fmax", "fmin", "nextafter"]
)
def test_pairs_of_special_values(name):
    a, b = np.array(list(itertools.product([*SPECIAL, 2e38, 3e-38], repeat=2)), np.float32).T
    assert_equal(getattr(pw, name)(a, b), getattr(np, name)(a, b), rtol=2e-6, atol=2e-38)


def test_results_that_are_representable_are_exact():
    whole = np.arange(-120, 120, dtype=np.float32)
    assert_equal(pw.exp2(whole), 2**whole)
    assert_equal(pw.log2(2**whole), whole)
    assert_equal(pw.cbrt(whole**3), whole)
    assert_equal(pw.hypot(3 * whole, 4 * whole), 5 * abs(whole))
    assert pw.log10([10.0**n for n in range(-8, 12)]).tolist() == list(range(-8, 12))
    assert (pw.tensor([1j, 1 + 1j]) ** 6).tolist() == [-1, -8j]
    assert (pw.tensor([1j, 1 + 1j, 0, 0]) ** [2, -2, 0, 3]).tolist() == [-1, -0.5j, 1, 0]


def test_a_complex_exponent_makes_the_power_complex():
    assert (pw.ones(2) ** (2 + 0j)).dtype == (pw.ones(2) ** (0.5 + 0j)).dtype == pw.complex64
    a, b = sample(50, "complex64"), sample(50, "complex64", 1)
    assert_equal(pw.power(a, b), a**b, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_neighbouring_floats(dtype):
    info = np.finfo(dtype)
    x = np.array([*SPECIAL, info.max, -info.max, info.tiny, info.smallest_subnormal], dtype)
    assert_equal(pw.nextafter(x[:, None], x), np.nextafter(x[:, None], x))
    assert_equal(pw.nan_to_num(x, nan=7), np.nan_to_num(x, nan=7))


def test_bfloat16_works_in_float32():
    x = pw.tensor([1, 4, -0.5], pw.bfloat16)
    assert pw.arctan(x).dtype is pw.bfloat16
    np.testing.assert_allclose(pw.arctan(x).numpy(), np.arctan([1, 4, -0.5]), rtol=2**-8)
    assert pw.nextafter(x, 9).tolist() == [1 + 2**-7, 4 + 2**-5, -0.5 + 2**-9]


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64"])
def test_divisors_and_bits_of_any_integer(dtype):
    a, b = sample(60, dtype), sample(60, dtype, 1) // 6 * 6
    a[:3], b[:3] = [0, 0, np.iinfo(dtype).min], [0, 6, 6]
    for name in ("gcd", "lcm"):
        assert_equal(getattr(pw, name)(a, b), getattr(np, name)(a, b))
    assert_equal(pw.bitwise_count(a), np.bitwise_count(a))


@pytest.mark.parametrize("decimals", [-2, -1, 0, 1, 3])
def test_round(decimals):
    halves = np.array([0.5, 1.5, -2.5, 15, 25, -250, 0.125, inf, nan], np.float32)
    for x in (np.arange(-300, 300, dtype=np.int32), halves, sample(9, "complex64") * 300):
        assert_equal(pw.round(x, decimals), np.round(x, decimals))


def test_round_does_not_overflow_or_pass_through_floats():
    assert pw.round(np.float32([3e38, 1.5]), 50).tolist() == np.float32([3e38, 1.5]).tolist()
    assert pw.round([2**30 + 1], -1).tolist() == [round(2**30 + 1, -1)]


@pytest.mark.parametrize("dtype", ["int32", "float32", "complex64"])
def test_functions_that_are_not_ufuncs(dtype):
    x = np.array([0, 1, -2, 3, 0.25 + 1j]).astype(dtype)
    for name in ("real", "imag", "isreal", "iscomplex", "nan_to_num", "around"):
        assert_equal(getattr(pw, name)(x), getattr(np, name)(x))
    floats = x.astype("float32") if dtype == "int32" else x
    assert_equal(pw.sinc(x), np.sinc(floats), rtol=2e-6, atol=1e-7)
    assert_equal(pw.angle(x, deg=True), np.angle(floats, deg=True), rtol=2e-6)
    assert pw.allclose(x, x) is pw.array_equal(x, x) is pw.array_equiv(x, [x, x]) is True
    assert pw.allclose(x, x + 1) is pw.array_equal(x, x[1:]) is pw.array_equiv(x, x[1:]) is False


@pytest.mark.parametrize("equal_nan", [False, True])
def test_isclose(equal_nan):
    x = np.array([*SPECIAL, 1.000005, 1.00002, 1e-9], np.float32)
    assert_equal(
        pw.isclose(x[:, None], x, equal_nan=equal_nan),
        np.isclose(x[:, None], x, equal_nan=equal_nan),
    )
    assert pw.array_equal(x, x, equal_nan) is equal_nan
    assert pw.isclose([2**30, -(2**31)], [2**30 + 1, 2**31 - 1], 0, 0.5).tolist() == [False, False]
    assert_equal(pw.isposinf(x), np.isposinf(x))
    assert_equal(pw.isneginf(x), np.isneginf(x))


def test_clip_takes_either_name_for_a_bound():
    x = np.arange(6, dtype=np.float32)
    for clipped in (pw.clip(x, 1, 4), pw.clip(x, min=1, max=4), pw.clip(x, a_min=1, a_max=4)):
        assert_equal(clipped, x.clip(1, 4))
    with pytest.raises(ValueError, match="twice"):
        pw.clip(x, 1, a_min=2)


def test_real_and_imag_are_views():
    z = pw.tensor([1 + 2j, 3 + 4j])
    pw.real(z)[0], pw.imag(z)[1] = 5, 6
    assert z.tolist() == [5 + 2j, 3 + 6j]
    assert (pw.real(z.sum()).item(), pw.imag(z[0]).item(), pw.imag(2.0)) == (8, 2, 0)


def test_nan_to_num_in_place():
    x = pw.tensor([nan, inf, -inf, 1])
    assert pw.nan_to_num(x, copy=False, posinf=5, neginf=-5) is x
    assert x.tolist() == [0, 5, -5, 1]


def test_a_list_keeps_its_digits_beside_float64():
    x = pw.zeros(1, pw.float64)
    assert (x + [0.1]).tolist() == pw.add([0.1], x).tolist() == [0.1]  # noqa: RUF005
