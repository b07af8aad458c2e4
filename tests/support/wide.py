"""Hard inputs for the 64-bit types, and comparisons down to the last bit."""

from fractions import Fraction

import numpy as np

import pyweb_tensor as pw

_INFO = np.finfo(np.float64)
_SIZES = [0, 5e-324, 1e-323, _INFO.tiny - 5e-324, _INFO.tiny, 1e-160, 2.0**-53, 0.5 - 2.0**-54]
_SIZES += [0.5, 1 - 2.0**-53, 1, 1 + 2.0**-52, 1.5, 2, 2.5, 3, np.pi, 709.78, 745.13, 2.0**31]
_SIZES += [2.0**52 - 0.5, 2.0**53 - 1, 2.0**53, 2.0**63, 2.0**64, 1e160, _INFO.max, np.inf]
FLOAT64_EDGES = np.array([*_SIZES, *np.negative(_SIZES), np.nan])


def words(count, seed=0):
    """64-bit patterns. Half have long runs of equal bits, which make ties and long carries."""
    rng = np.random.default_rng(seed)
    noise = rng.integers(0, 2**64, count, np.uint64)
    ones = np.uint64(2**64 - 1) >> rng.integers(0, 64, (4, count)).astype(np.uint64)
    return np.where(rng.random(count) < 0.5, noise, np.bitwise_xor.reduce(ones))


def floats(count, seed=0, exponents=(-1074, 1024)):
    """Signed float64 values whose exponents are spread evenly."""
    rng = np.random.default_rng([seed, 1])
    fractions = (words(count, seed) >> np.uint64(12) | np.uint64(0x3FF << 52)).view(np.float64)
    return np.ldexp(fractions * rng.choice([-1, 1], count), rng.integers(*exponents, count, "i4"))


def integers(count, dtype, seed=0):
    """64-bit integers of every length."""
    lengths = np.random.default_rng([seed, 1]).integers(0, 64, count)
    return words(count, seed).view(dtype) >> lengths.astype(dtype)


def integer_edges(dtype):
    near = [2**bit + step for bit in (0, 6, 16, 31, 32, 53, 63) for step in (-1, 0, 1)]
    return np.array([sign * n % 2**64 for n in near for sign in (1, -1)], np.uint64).view(dtype)


def float_pairs(count):
    """Pairs of like sizes, of edges and of any sizes, and pairs that overlap or nearly cancel."""
    wide, near = floats(count, 1), floats(count, 2, (-60, 60))
    with np.errstate(all="ignore"):
        cancelling = -wide * (1 + floats(count, 3, (-54, -1)))
        pairs = [
            (floats(count, 7, (-1000, -980)), floats(count, 8, (-1030, -980))),
            (floats(count, 9, (1015, 1024)), floats(count, 10, (1015, 1024))),
            (floats(count, 11, (-2, 2)), floats(count, 12, (-2, 2))),
            [grid.ravel() for grid in np.meshgrid(FLOAT64_EDGES, FLOAT64_EDGES)],
            (wide, floats(count, 4)),
            (wide, wide * near),
            (wide, cancelling),
            (near, floats(count, 5, (-60, 60))),
            (floats(count, 6, (-1074, -1000)), near),
        ]
    return tuple(map(np.concatenate, zip(*pairs, strict=True)))


def integer_pairs(count, dtype):
    """Every pair of edges, pairs of any lengths, and multiples that are off by at most one."""
    edges = integer_edges(dtype)
    a, b = integers(count, dtype, 1), integers(count, dtype, 2)
    off = np.random.default_rng(0).integers(-1, 2, count).astype(dtype)
    pairs = [[grid.ravel() for grid in np.meshgrid(edges, edges)], (a, b), (a * b + off, b)]
    return tuple(map(np.concatenate, zip(*pairs, strict=True)))


def assert_bits(function, *arrays, ulps=0, reference=None):
    """`function(library, *operands)` is within `ulps` of NumPy, and zeros have NumPy's signs."""
    actual = function(pw, *map(pw.tensor, arrays)).numpy()
    with np.errstate(all="ignore"):
        expected = np.asarray(reference(*arrays) if reference else function(np, *arrays))
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind == "f":
        ours, theirs = (x.view(f"u{x.itemsize}") for x in (actual, expected))
        wrong = np.maximum(ours, theirs) - np.minimum(ours, theirs) > ulps
        wrong = np.where(np.isnan(expected), ~np.isnan(actual), wrong | np.isnan(actual))
    else:
        wrong = actual != expected
    examples = [x[wrong][:4].tolist() for x in (*arrays, actual, expected)] if wrong.any() else ()
    assert not examples, f"{wrong.sum()} wrong; operands, actual and expected: {examples}"


def badly_scaled(rows, length, columns):
    """Factors whose terms are alike in size, as large values meet small ones or zeros."""
    rng = np.random.default_rng(0)
    scales = np.ldexp(1.0, rng.integers(-500, 500, length, "i4"))
    a = floats(rows * length, 1, (-3, 3)).reshape(rows, length) * scales
    b = floats(length * columns, 2, (-3, 3)).reshape(length, columns) / scales[:, None]
    a[:, 5], b[5] = 1e300, 0
    return a, b


def assert_accurate_product(found, a, b, samples=8):
    """The error is a few roundings of the sum of the terms' magnitudes.

    The first result and some others are checked against exact arithmetic, and all against
    NumPy's, whose own error grows with the number of terms.
    """
    numpys = (32 + a.shape[1] / 8) * 2.0**-53
    allowed = 2.0**-51 if found.device.kind == "webgpu" else numpys
    found, sizes = found.numpy(), np.abs(a) @ np.abs(b)
    tiny = a.shape[1] * 5e-324
    assert (np.abs(found - a @ b) <= numpys * sizes + tiny).all()
    places = np.random.default_rng(0).integers(found.shape, size=(samples, 2))
    for row, column in [(0, 0), *places]:
        exact = sum(Fraction(x) * Fraction(y) for x, y in zip(a[row], b[:, column], strict=True))
        assert abs(Fraction(found[row, column]) - exact) <= allowed * sizes[row, column] + tiny
