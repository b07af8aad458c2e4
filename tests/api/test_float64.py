"""float64 is IEEE's over its whole range: exact where IEEE is, and within a few ULP elsewhere."""

import numpy as np
import pytest
from support.compare import assert_equal, counting, sample
from support.wide import FLOAT64_EDGES, assert_bits, float_pairs, floats

import pyweb_tensor as pw

COUNT = 4000
PAIRS = float_pairs(COUNT)
SINGLES = np.concatenate(
    [
        FLOAT64_EDGES,
        np.arange(1, 200) * (np.pi / 2),
        floats(COUNT),
        floats(COUNT, 1, (-60, 60)),
        floats(COUNT, 2, (-4, 10)),
        1 + floats(COUNT, 3, (-54, 0)),
        np.linspace(-746, -700, 500),
        np.arange(-40, 40) / 4,
    ]
)
# The host's library may be 1 ULP off itself, or 2 for tanh.
ULPS = 3


def calling(name):
    return lambda xp, *operands: getattr(xp, name)(*operands)


@pytest.mark.parametrize(
    "name", ["add", "subtract", "multiply", "divide", "remainder", "floor_divide", "fmod"]
)
def test_arithmetic_is_correctly_rounded(name):
    assert_bits(calling(name), *PAIRS)


def test_square_roots_are_correctly_rounded():
    roots = floats(COUNT, 4, (-500, 500))
    squares = np.concatenate([roots * roots, np.arange(2.0**26, 2.0**26 + 100) ** 2])
    near = [np.nextafter(squares, 0), squares, np.nextafter(squares, np.inf)]
    assert_bits(calling("sqrt"), np.concatenate([SINGLES, *near]))


@pytest.mark.parametrize(
    "name", ["negative", "abs", "floor", "ceil", "trunc", "rint", "isnan", "isinf", "signbit"]
)
def test_exact_functions(name):
    assert_bits(calling(name), SINGLES)


@pytest.mark.parametrize("name", ["equal", "not_equal", "less", "greater_equal", "copysign"])
def test_comparisons_and_signs(name):
    assert_bits(calling(name), *PAIRS)


@pytest.mark.parametrize("name", ["maximum", "minimum"])
def test_extremes_propagate_nan(name):
    assert_equal(getattr(pw, name)(*map(pw.tensor, PAIRS)), getattr(np, name)(*PAIRS))


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "sin", "cos", "tanh"])
def test_functions(name):
    assert_bits(calling(name), SINGLES, ulps=ULPS)


def test_the_value_nearest_to_a_multiple_of_half_pi(device):
    """Some hosts' libraries are 8 ULP off here, so the reference is written out."""
    x = pw.tensor(np.full(2, 6381956970095103 * 2.0**797))
    rtol = 2e-15 if device.kind == "cpu" else 3e-16
    assert_equal(pw.cos(x), np.full(2, -4.687165924254628e-19), rtol)


def test_sigmoid():
    def reference(x):
        return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))

    assert_bits(calling("sigmoid"), SINGLES, ulps=ULPS, reference=reference)


def test_atan2():
    assert_bits(calling("arctan2"), *PAIRS, ulps=ULPS)


def test_powers_over_the_range_of_results():
    bases = np.abs(np.concatenate([floats(COUNT), 1 + floats(COUNT, 1, (-52, -1))]))
    exponents = np.linspace(-750, 712, bases.size) / np.log(np.where(bases == 1, 2, bases))
    whole = floats(COUNT, 2, (-3, 3)), np.rint(floats(COUNT, 3, (0, 8)))
    operands = map(np.concatenate, zip(PAIRS, (bases, exponents), whole, strict=True))
    assert_bits(calling("power"), *operands, ulps=ULPS)


def test_powers_that_are_representable_are_exact():
    bases, exponents = (x.ravel() for x in np.meshgrid(np.arange(-10.0, 11), np.arange(16.0)))
    exact = np.array([float(int(b) ** int(e)) for b, e in zip(bases, exponents, strict=True)])
    assert_equal(pw.tensor(bases) ** pw.tensor(exponents), exact)


def test_python_scalars_keep_all_their_bits():
    assert_bits(lambda _, x: (x * 0.1 + 1e-300) / 1e300 - 5e-324, SINGLES)


def test_a_long_chain_is_exact_and_reuses_its_shaders():
    def logistic(_, x):
        for _ in range(100):
            x = 3.9 * x * (1 - x)
        return x

    with counting() as change:
        assert_bits(logistic, np.linspace(0.1, 0.9, 9))
    assert change.compiles <= 8


def test_sums_and_products_keep_their_precision():
    a, b = sample((33, 700), "float64"), sample((700, 9), "float64", seed=1)
    assert_equal(pw.tensor(a) @ pw.tensor(b), a @ b, atol=1e-12)
    assert_equal(pw.tensor(a).sum(), a.sum(), atol=1e-11)
    assert_equal((pw.tensor(a) * 1e-310).sum(0), (a * 1e-310).sum(0))
