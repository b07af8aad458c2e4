"""`ndimage` gives what SciPy gives, on random arguments."""

import warnings

import numpy as np
import pytest
import scipy.ndimage
from hypothesis import assume, given, strategies as st
from support.compare import counting

import pyweb_tensor as pw
from pyweb_tensor.scipy import ndimage

pytestmark = pytest.mark.slow  # Each example has shaders of its own.

MODES = st.sampled_from(
    [
        "reflect",
        "constant",
        "nearest",
        "mirror",
        "wrap",
        "grid-mirror",
        "grid-constant",
        "grid-wrap",
    ]
)
REALS = ["float32", "uint8", "float64", "int16", "int32", "uint32", "int64"]
SEEDS = st.integers(0, 2**16).map(np.random.default_rng)


@st.composite
def images(draw, dtypes=REALS, least_axes=1, least_size=1):
    """Some have flat patches, where an integer result depends on the last bit of a sum."""
    ndim, rng = draw(st.integers(least_axes, 3)), draw(SEEDS)
    shape = rng.integers(least_size, max((24, 12, 7)[ndim - 1], least_size + 2), ndim)
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    values = rng.uniform(0 if dtype.kind == "u" else -100, 200, shape)
    if dtype.kind == "c":
        values = values + 1j * rng.uniform(-100, 100, shape)
    if dtype.kind == "b" or draw(st.booleans()):
        values = np.where(rng.random(shape) < rng.random(), values, 0 if dtype.kind == "b" else 77)
    return values.astype(dtype)


def some_axes(rng, x):
    return rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist()


def origins(rng, shape):
    return [int(rng.integers(-(size // 2), (size + 1) // 2)) for size in shape]


def window(rng, x, largest=4):
    """A shape, and the axes and origins for it."""
    axes = sorted(some_axes(rng, x))
    shape = rng.integers(1, largest + 1, len(axes)).tolist()
    return shape, {"axes": axes, "origin": origins(rng, shape)}


def ends(data, x):
    wider = [None, None, "float32", "float64"] if x.dtype.kind != "c" else [None]
    cval = data.draw(st.sampled_from([0, 3, 2.5]))
    return {"mode": data.draw(MODES), "cval": cval, "output": data.draw(st.sampled_from(wider))}


def assert_close(found, wanted):
    if isinstance(wanted, tuple):
        for pair in zip(found, wanted, strict=True):
            assert_close(*pair)
        return
    found, wanted = np.asarray(found), np.asarray(wanted)
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    if wanted.dtype.kind in "biu":
        np.testing.assert_array_equal(found, wanted)
    else:
        tolerance = 2e-6 if np.finfo(wanted.dtype).bits == 32 else 1e-13
        scale = max(200, np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * scale)


def agrees(name, x, *args, **options):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        wanted = getattr(scipy.ndimage, name)(x, *args, **options)
        with counting() as change:
            found = getattr(ndimage, name)(pw.tensor(x, x.dtype), *args, **options)
            assert_close(found, wanted)
    assert not change.host_fallbacks or pw.zeros(1).device.kind in ("wasm", "webgl")


@given(images([*REALS, "complex64"]), st.sampled_from(["correlate", "convolve"]), SEEDS, st.data())
def test_correlations(x, name, rng, data):
    shape, options = window(rng, x)
    weights = rng.integers(-3, 4, shape) / data.draw(st.sampled_from([1, 9]))
    weights = weights * (1 + 2j) if x.dtype.kind == "c" else weights
    on_device = data.draw(st.booleans())
    options |= ends(data, x)
    wanted = getattr(scipy.ndimage, name)(x, weights, **options)
    given = pw.tensor(weights, weights.dtype) if on_device else weights
    assert_close(getattr(ndimage, name)(x, given, **options), wanted)


@given(images(), st.sampled_from(["correlate1d", "convolve1d"]), SEEDS, st.data())
def test_correlations_of_lines(x, name, rng, data):
    weights = rng.integers(-3, 4, rng.integers(1, 9)) / data.draw(st.sampled_from([1, 7]))
    weights = weights + data.draw(st.sampled_from([0, 1, -1])) * weights[::-1]
    [origin], axis = origins(rng, weights.shape), int(rng.integers(-x.ndim, x.ndim))
    agrees(name, x, weights, axis, origin=origin, **ends(data, x))


@given(images([*REALS, "complex64"]), SEEDS, st.data())
def test_gaussians(x, rng, data):
    axes = some_axes(rng, x)
    sigma = rng.choice([0, 0.6, 1.5], len(axes)).tolist()
    order = rng.integers(0, 4 if x.dtype.kind in "fc" else 2, len(axes)).tolist()
    options = ends(data, x) | {"mode": [data.draw(MODES) for _ in axes]}
    agrees("gaussian_filter", x, sigma, order, axes=axes, **options)


@given(images(["float32", "float64", "int32"]), SEEDS, st.data())
def test_derivatives_of_gaussians(x, rng, data):
    name = data.draw(st.sampled_from(["gaussian_laplace", "gaussian_gradient_magnitude"]))
    agrees(name, x, 0.8, axes=some_axes(rng, x), truncate=3, **ends(data, x))


@given(images(), st.sampled_from(["sobel", "prewitt", "laplace"]), SEEDS, st.data())
def test_differences(x, name, rng, data):
    options = {"axes": some_axes(rng, x)} if name == "laplace" else {"axis": some_axes(rng, x)[0]}
    agrees(name, x, **options, **ends(data, x))


@given(images(), st.sampled_from(["uniform", "minimum", "maximum"]), SEEDS, st.data())
def test_boxes(x, name, rng, data):
    shape, options = window(rng, x, 6)
    rng.shuffle(options["axes"])
    agrees(f"{name}_filter", x, shape, **options, **ends(data, x))
    axis, origin = options["axes"][0], options["origin"][0]
    agrees(f"{name}_filter1d", x, shape[0], axis, origin=origin, **ends(data, x))


@given(images([*REALS, "bool"], least_axes=2), SEEDS, st.data())
def test_ranks(x, rng, data):
    # SciPy reads outside the array if a reflected window reaches four times its length.
    largest = min(data.draw(st.sampled_from([4, 12 if x.ndim == 2 else 6])), 4 * min(x.shape))
    shape, options = window(rng, x, largest)
    footprint = rng.random(shape) < 0.8
    assume(count := int(footprint.sum()))
    name, *args = data.draw(
        st.sampled_from(
            [("median",), ("rank", int(rng.integers(-count, count))), ("percentile", -20.0)]
        )
    )
    options |= ends(data, x) | ({"cval": 1} if x.dtype == bool else {})
    agrees(f"{name}_filter", x, *args, footprint=footprint, **options)


GREY = "grey_erosion grey_dilation grey_opening grey_closing morphological_gradient"
GREY += " morphological_laplace white_tophat black_tophat"


@given(images(), st.sampled_from(GREY.split()), SEEDS, st.data())
def test_grey_morphology(x, name, rng, data):
    shape, options = window(rng, x)
    footprint, structure = rng.random(shape) < 0.7, rng.integers(-8, 8, shape) / 2
    assume(footprint.any())
    options |= data.draw(
        st.sampled_from(
            [
                {"size": shape},
                {"footprint": footprint},
                {"structure": structure},
                {"footprint": footprint, "structure": structure},
            ]
        )
    )
    agrees(name, x, **options, mode=data.draw(MODES), cval=3)


BINARY = ["erosion", "dilation", "opening", "closing", "propagation", "fill_holes"]


@given(images(["bool"]), st.sampled_from(BINARY), SEEDS, st.data())
def test_binary_morphology(x, name, rng, data):
    shape, options = window(rng, x)
    structure = rng.random(shape) < 0.6
    # With its centre set, a structure cannot make a picture swing for ever.
    structure[tuple(n // 2 + at for n, at in zip(shape, options["origin"], strict=True))] = True
    if data.draw(st.booleans()):
        structure = scipy.ndimage.generate_binary_structure(len(shape), rng.integers(1, 4))
        del options["origin"]
    if name != "fill_holes":
        options["border_value"] = int(rng.integers(2))
        options["mask"] = rng.random(x.shape) < 0.7 if data.draw(st.booleans()) else None
    if name in BINARY[:4]:
        options |= {"iterations": int(rng.integers(0, 4)), "brute_force": True}
    agrees(f"binary_{name}", x, structure, **options)


@given(images(["bool"]), SEEDS)
def test_label(x, rng):
    structure = rng.random((3,) * x.ndim) < 0.4
    agrees("label", x, structure | np.flip(structure))
    agrees("label", x)
    labels, most = scipy.ndimage.label(x)[0] * 2, int(rng.integers(0, 6))
    assert ndimage.find_objects(labels, most) == scipy.ndimage.find_objects(labels, most)


@given(images(["bool"]), st.sampled_from([None, 2.0, "each"]), SEEDS)
def test_distances(x, sampling, rng):
    sampling = rng.choice([0.5, 1, 3], x.ndim) if sampling == "each" else sampling
    agrees("distance_transform_edt", x, sampling, return_indices=True)


MEASURES = "sum_labels mean variance standard_deviation minimum maximum center_of_mass"


@given(images(["float64", "uint8", "int32"]), st.sampled_from(MEASURES.split()), SEEDS, st.data())
def test_measurements(x, name, rng, data):
    labels = rng.integers(0, 5, x.shape).astype(data.draw(st.sampled_from(["int32", "uint8"])))
    labels.flat[0] = 2
    index = data.draw(st.sampled_from([None, 2, range(1, 5), [4, 2, 2, 0], np.array([2, 7, -1])]))
    agrees(name, x, *data.draw(st.sampled_from([(labels, index), (labels, index), ()])))


@pytest.mark.parametrize("name", ["sum_labels", "variance", "center_of_mass"])
def test_measurements_of_float32_keep_its_digits_over_large_regions(name):
    x = np.random.default_rng(0).uniform(100, 101, (300, 400)).astype(np.float32)
    arguments = x, x > 100.1, [0, 1]
    found, wanted = (getattr(module, name)(*arguments) for module in (ndimage, scipy.ndimage))
    np.testing.assert_allclose(np.asarray(found), wanted, rtol=1e-6, strict=True)


def spline(data, x):
    options = ends(data, x) | {"order": data.draw(st.integers(0, 5 if x.ndim < 3 else 3))}
    options["prefilter"] = data.draw(st.booleans())
    if options["order"] > 1 and x.dtype.kind in "iu":  # Noise decides where a half is rounded to.
        options["output"] = "float64"
    # SciPy's recursive filter starts wrongly on a short reflected line.
    is_inexact = options["mode"] in ("reflect", "grid-mirror") and min(x.shape) < 20
    options["prefilter"] &= not is_inexact
    return options


@given(images([*REALS, "complex64"]), SEEDS, st.booleans(), st.data())
def test_map_coordinates(x, rng, has_gradient, data):
    points = np.stack([rng.integers(-12 * n, 16 * n, (4, 9)) for n in x.shape]) / 4
    points[:, 2:] = np.stack([rng.uniform(-1, n, (2, 9)) for n in x.shape])
    points = points.astype(data.draw(st.sampled_from(["float64", x.real.dtype])))
    options = spline(data, x)
    given = pw.tensor(points, points.dtype, requires_grad=has_gradient and points.dtype.kind == "f")
    found = ndimage.map_coordinates(x, given, **options)
    assert_close(found.detach(), scipy.ndimage.map_coordinates(x, points, **options))


@given(images(), SEEDS, st.data())
def test_affine_transform(x, rng, data):
    matrix = rng.integers(-10, 11, (x.ndim, x.ndim + 1)) / 10
    shape = rng.integers(1, 9, x.ndim).tolist()
    forms = [(matrix, 0), (matrix[:, 1:], matrix[:, 0]), (matrix[0, 1:] + 0.05, 0.3)]
    agrees("affine_transform", x, *data.draw(st.sampled_from(forms)), shape, **spline(data, x))


@given(images(), SEEDS, st.booleans(), st.data())
def test_zoom_and_shift(x, rng, grid_mode, data):
    factors = rng.choice([0.6, 1, 1.5, 2], x.ndim)
    agrees("zoom", x, factors, grid_mode=grid_mode, **spline(data, x))
    agrees("shift", x, rng.choice([0, 0.5, -1.3, 2, 30.5], x.ndim), **spline(data, x))


@given(images(least_axes=2), st.sampled_from([90, -180, 45, 30, 200.5]), SEEDS, st.data())
def test_rotate(x, angle, rng, data):
    axes = rng.permutation(x.ndim)[:2].tolist()
    agrees("rotate", x, angle, axes, bool(rng.integers(2)), **spline(data, x))


@given(images(["float32", "float64"]), st.integers(2, 5), MODES)
def test_spline_filter(x, order, mode):
    if mode in ("reflect", "grid-mirror", "nearest"):
        x = np.resize(x, (21, 22))
    agrees("spline_filter", x, order, mode=mode)
