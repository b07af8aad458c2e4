"""Drawing arrays that are full of ties and special values."""

import warnings

import numpy as np
from hypothesis import strategies as st

import pyweb_tensor as pw
from support.compare import ALL_DTYPES, NARROWED, assert_equal, assert_same, is_total, sample

REAL_DTYPES = [dtype for dtype in ALL_DTYPES if not dtype.startswith("complex")]
SHAPES = [(1,), (2,), (9,), (1, 1), (4, 7), (6, 1), (3, 4, 5)]
seeds = st.integers(0, 2**32 - 1)


def is_cpu():
    return pw.default_device().kind == "cpu"


def some(choices, on_gpu):
    """Any of `choices`, but only of `on_gpu` where each new one has shaders to compile."""
    return st.sampled_from(list(choices if is_cpu() else on_gpu))


def tied(shape, dtype, seed=0, specials=(np.nan, np.inf, -np.inf, -0.0, 0.0, -np.nan), pool=None):
    """Values from a small pool, which for floats also has `specials`."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "c":
        result = np.empty(shape, dtype)
        result.real = tied(shape, result.real.dtype, seed, specials, pool)
        result.imag = tied(shape, result.real.dtype, seed + 1, specials, pool)
        return result
    values = sample((pool or 12,), dtype, seed)
    if values.dtype.kind == "f":
        values = np.concatenate([values, np.array(specials, dtype)])
    return np.asarray(rng.choice(values, shape))


def draw_array(data, dtypes=ALL_DTYPES, on_gpu=("float32",), shapes=SHAPES, **options):
    dtype, shape = data.draw(some(dtypes, on_gpu)), data.draw(some(shapes, [(4, 7)]))
    # Results whose size depends on the values have shaders to compile for each seed.
    return tied(shape, dtype, data.draw(seeds if is_cpu() else st.integers(0, 1)), **options)


def draw_axis(data, array):
    return data.draw(some([None, *range(-array.ndim, array.ndim)], [-1]))


def agree(function, *arrays, tolerance=0.0, dtype=None):
    """`function(library, *operands)` gives the same results, with no 64 bits by accident.

    `tolerance` is for float32, and scales with the result's precision.
    """
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        expected = function(np, *(array.copy() for array in arrays))
    found = function(pw, *map(pw.tensor, arrays))
    if not isinstance(expected, tuple):
        found, expected = (found,), (expected,)
    given = {array.dtype.name for array in arrays}
    given |= {"float64"} if given & {"complex128", "int64", "uint64"} else set()
    for tensor, wanted in zip(found, map(np.asarray, expected), strict=True):
        if is_total(tensor):
            assert_same(tensor, wanted)
            continue
        name = wanted.dtype.name
        is_index = name == "int64" and tensor.dtype == "int32"
        name = NARROWED.get(name, name) if is_index or name not in given else name
        scale = {"float16": 1e3, "float64": 1e-8, "complex128": 1e-8}.get(dtype or name, 1)
        with np.errstate(all="ignore"):
            assert_equal(tensor, wanted.astype(dtype or name), *[tolerance * scale] * 2)
