"""`ndimage` on arrays that it takes in slabs: to fit a binding, or to save memory."""

import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose, assert_array_equal
from scipy_checks import check_transforms
from support.compare import counting, resident, sample

import pyweb_tensor as pw
from pyweb_tensor._src.graph import sizes
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor.scipy import ndimage
from pyweb_tensor.scipy.ndimage import _interpolation

BINDING = 8192
PICTURE = sample((45, 61))
VOLUME = scipy.ndimage.gaussian_filter(sample((13, 14, 15)), 0.7)
MODES = ["constant", "grid-constant", "nearest", "mirror", "reflect", "wrap", "grid-wrap"]


@pytest.fixture
def small_bindings(monkeypatch):
    backend = devices.default
    monkeypatch.setattr(backend, "target", backend.target._replace(max_chunk_bytes=BINDING))
    monkeypatch.setattr(backend, "plans", {})
    monkeypatch.setattr(sizes, "PORTABLE_CHUNK_BYTES", BINDING)


def check(call, x, atol=0):
    wanted = eval(call, {"n": scipy.ndimage, "x": x, "np": np})
    with counting() as change:
        found = np.asarray(eval(call, {"n": ndimage, "x": resident(x), "np": np}))
    assert not change.host_fallbacks
    assert_allclose(found, wanted, rtol=0, atol=atol)


@pytest.mark.parametrize(
    "call",
    [
        "n.median_filter(x, (4, 3), origin=(-1, 1))",
        "n.label(x > -0.2)[0]",
        "n.distance_transform_edt(x > -2)",
    ],
)
def test_a_picture_may_exceed_a_binding(small_bindings, call):
    check(call, PICTURE, 1e-12)


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("call", "x"),
    [
        ("n.label(x > 0.1, np.ones((3, 3, 3)))[0]", VOLUME),
        ("n.label(x > 0)[1]", VOLUME),
        ("n.label(x > 0, np.eye(3))[0]", PICTURE),
        ("n.label(x.reshape(1, -1) > -1)[0]", PICTURE),
        ("n.binary_fill_holes(x > -0.3)", PICTURE),
        ("n.distance_transform_edt(x > -0.4, (1, 2.5, 0.7), False, True)", VOLUME),
        ("n.map_coordinates(x, np.stack([x * 30, x[::-1] * 30]), order=1, mode='wrap')", PICTURE),
    ],
)
def test_other_shapes_and_arguments_may_too(small_bindings, call, x):
    check(call, x, 1e-4)


@pytest.mark.parametrize(
    "mode",
    [pytest.param(mode, marks=[pytest.mark.cpu_only] * (mode != "mirror")) for mode in MODES],
)
def test_a_spline_reads_across_slabs_and_boundaries(small_bindings, mode):
    call = f"n.affine_transform(x, [[1.2, 0.3], [-0.4, 1.6]], -9.3, mode={mode!r}, cval=2)"
    check(call, PICTURE, 2e-5)


def test_a_cubic_of_bytes_takes_a_small_multiple_of_their_memory(device, monkeypatch):
    monkeypatch.setattr(_interpolation, "MIN_SLAB_BYTES", 1)
    picture = (sample((1600, 200)) * 40 + 128).clip(0, 255).astype(np.uint8)
    x = resident(picture)
    pw.reset_peak_bytes()
    before = pw.stats().live_bytes
    pw.eval(found := ndimage.zoom(x, 1.1))
    assert_array_equal(found.numpy(), scipy.ndimage.zoom(picture, 1.1))
    if device.kind == "webgpu":  # "cpu" stores some of a filter's taps.
        assert pw.stats().peak_bytes - before <= 4 * (x.nbytes + found.nbytes)


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "call",
    [
        lambda n, x: n.rotate(x, 30, mode="nearest"),
        lambda n, x: n.median_filter(x, 4),
        lambda n, x: n.distance_transform_edt(x > -2),
    ],
)
def test_slabs_under_jit_and_vmap(small_bindings, call):
    check_transforms(call, ndimage, scipy.ndimage, np.stack([PICTURE, -PICTURE]), False)
