"""`ndimage` under transforms, with other kinds of arrays, on bad arguments, and what it costs."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose, assert_array_equal
from support.compare import counting, resident, sample

import pyweb_tensor as pw
import pyweb_tensor.numpy as pnp
from pyweb_tensor import torch
from pyweb_tensor.scipy import ndimage

PICTURE = sample((9, 11))
POINTS = sample((2, 7), seed=1) * 4 + 4
# Each takes the module and a picture.
SMOOTH = {
    "gaussian": lambda n, x: n.gaussian_filter(x, 1.0),
    "wide": lambda n, x: n.convolve(x, sample((12, 12)) / 12, mode="constant", cval=2),
    "median": lambda n, x: n.median_filter(x, 3),
    "large median": lambda n, x: n.median_filter(x, 4, mode="mirror"),
    "opening": lambda n, x: n.grey_opening(x, 2),
    "rotate": lambda n, x: n.rotate(x, 25, mode="nearest", order=2),
    "points": lambda n, x: n.map_coordinates(x, POINTS, mode="mirror", order=1),
    "means": lambda n, x: n.mean(x, PICTURE > 0, [0, 1]),
}
STEPPED = {
    "label": lambda n, x: n.label(x > 0)[0],
    "count": lambda n, x: n.label(x > 0)[1],
    "holes": lambda n, x: n.binary_fill_holes(x > -0.5),
    "until still": lambda n, x: n.binary_dilation(x > 1, [[1, 1]], 0, x > -0.5),
    "distances": lambda n, x: n.distance_transform_edt(x > -1),
    "centre": lambda n, x: n.center_of_mass(x * x, x > 0, [0, 1])[1][0],
}
CALLS = SMOOTH | STEPPED


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_jit_and_vmap_give_scipys_results(name):
    pictures = sample((3, 9, 11), seed=2)
    wanted = np.stack([CALLS[name](scipy.ndimage, x) for x in pictures])

    def call(x):
        return CALLS[name](ndimage, x)

    jitted = pw.jit(call)
    assert_allclose([np.asarray(jitted(pw.tensor(x))) for x in pictures], wanted, atol=1e-5)
    assert_allclose(pw.vmap(call)(pw.tensor(pictures)).numpy(), wanted, atol=1e-5)


def test_a_jitted_function_may_take_a_filters_numbers():
    def call(n, x, v):
        return n.shift(n.gaussian_filter(x, v, mode="constant", cval=v), v, order=1, cval=v)

    jitted = pw.jit(lambda x, v: call(ndimage, x, v))
    for v in (0.5, 0.5, 0.75, 0.5):
        assert_allclose(jitted(pw.tensor(PICTURE), v), call(scipy.ndimage, PICTURE, v), atol=1e-5)


def test_a_point_with_a_nan_has_cval_and_an_infinite_one_is_outside():
    points = [[np.nan, np.inf, -1e30], [1, 1, 1]]
    found = ndimage.map_coordinates(PICTURE, points, order=1, mode="nearest", cval=5)
    assert found.tolist() == [5, PICTURE[-1, 1], PICTURE[0, 1]]


def check_gradient(call, x):
    """Against a central difference of SciPy's own function, along one direction."""
    wide, direction = x.astype(float), sample(x.shape, "float64", seed=3)
    up, down = (call(scipy.ndimage, wide + h * direction) for h in (1e-6, -1e-6))
    weights = sample(np.shape(up), seed=4)
    gradient = pw.grad(lambda t: (call(ndimage, t) * weights).sum())(pw.tensor(x))
    wanted = np.sum((up - down) * weights) / 2e-6
    assert np.sum(gradient.numpy() * direction) == pytest.approx(wanted, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", SMOOTH)
def test_gradients_by_the_input(name):
    check_gradient(SMOOTH[name], PICTURE)


@pytest.mark.slow
def test_gradients_by_weights_coordinates_and_matrices():
    x = PICTURE.astype(float)
    check_gradient(lambda n, w: n.convolve(x, w), np.float32([[1, 0, 2], [0, -1, 3]]))
    check_gradient(lambda n, at: n.map_coordinates(x, at, mode="mirror"), POINTS)
    matrix = np.eye(2, 3, dtype=np.float32) + sample((2, 3)) / 8
    check_gradient(lambda n, m: n.affine_transform(x, m, order=1, mode="nearest"), matrix)
    check_gradient(lambda n, by: n.shift(x, by, order=1, mode="nearest"), np.float32([0.3, -1.2]))


def test_a_result_has_the_class_of_the_input():
    wanted = scipy.ndimage.zoom(PICTURE, 2, order=1)
    for make, kind in [
        (pw.tensor, pw.Tensor),
        (torch.tensor, torch.Tensor),
        (pnp.array, pnp.ndarray),
        (np.array, pnp.ndarray),
    ]:
        x = make(PICTURE)
        found = ndimage.zoom(x, 2, order=1)
        assert type(found) is type(ndimage.label(x > 0)[0]) is type(ndimage.sobel(x)) is kind
        assert_allclose(np.asarray(found), wanted, atol=1e-5)
    assert type(ndimage.label(PICTURE > 0)[1]) is int
    assert ndimage.sobel([[1, 2], [3, 5]]).dtype == np.int64


@pytest.mark.parametrize("make", [pw.tensor, pnp.array, np.array])
def test_output_may_be_a_view_or_the_input_itself(make):
    x, wanted = make(PICTURE), PICTURE.copy()
    assert ndimage.median_filter(x, 3, output=x) is x
    ndimage.sobel(x[::2].T, output=x[:5].T)
    wanted = scipy.ndimage.median_filter(wanted, 3)
    wanted[:5] = scipy.ndimage.sobel(wanted[::2].T).T
    assert_allclose(np.asarray(x), wanted, atol=1e-5)


def test_a_filter_that_does_nothing_still_gives_a_new_array():
    x = pw.tensor(PICTURE)
    for result in ndimage.gaussian_filter(x, 0), ndimage.median_filter(x, 1):
        result += 1
    assert_array_equal(x.numpy(), PICTURE)


@pytest.mark.parametrize("name", sorted(CALLS.keys() - {"points", "means", "centre", "rotate"}))
def test_empty_pictures(name):
    x = np.zeros((0, 4), np.float32)
    found, wanted = CALLS[name](ndimage, x), CALLS[name](scipy.ndimage, x)
    assert_array_equal(np.asarray(found), wanted, strict=True)


@pytest.mark.parametrize("size", [3, 13])
def test_a_nan_under_a_weight_of_zero_does_not_spread(size):
    x, weights = PICTURE.copy(), np.eye(size)
    x[4, 5] = np.nan
    assert_allclose(ndimage.correlate(x, weights), scipy.ndimage.correlate(x, weights), atol=1e-5)


def test_the_edges_of_a_mask():
    mask = sample((20, 21)) > -0.3
    assert_array_equal(ndimage.sobel(mask), scipy.ndimage.sobel(mask).view(np.uint8) != 0)


def test_a_size_may_be_a_float():
    wanted = scipy.ndimage.uniform_filter(PICTURE, 2.5)
    assert_allclose(ndimage.uniform_filter(PICTURE, 2.5), wanted, atol=1e-6)


def test_long_winding_regions_and_far_zeros():
    maze = scipy.ndimage.gaussian_filter(sample((70, 300)), 1.0) > 0
    assert_array_equal(ndimage.label(maze)[0], scipy.ndimage.label(maze)[0])
    few = sample((40, 300)) < 3.3
    pair = (n.distance_transform_edt(few, return_indices=True) for n in (ndimage, scipy.ndimage))
    for found, wanted in zip(*pair, strict=True):
        assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    ("call", "most"),
    [
        ("gaussian_filter(x, 3)", 4),
        ("median_filter(x, 5)", 5),
        ("label(x > 0)[0]", 5),
        ("distance_transform_edt(x > 0)", 5),
        ("zoom(x, 1.1, order=1)", 3),
        ("rotate(x, 5, reshape=False, order=1)", 2),
        ("sum_labels(x, x > 0, [0, 1])", 5),
    ],
)
def test_memory_is_a_small_multiple_of_the_picture_and_nothing_warns(call, most, monkeypatch):
    x = resident(sample((512, 512)))
    monkeypatch.setattr("pyweb_tensor._src.graph.errors._warned", set())
    pw.reset_peak_bytes()
    before = pw.stats().live_bytes
    with warnings.catch_warnings(action="error"):
        pw.eval(eval(f"ndimage.{call}", {"ndimage": ndimage, "x": x}))
    assert pw.stats().peak_bytes - before <= most * x.nbytes


BAD = [
    "gaussian_filter(x, [1, 2, 3])",
    "gaussian_filter(x, 1, order=-1)",
    "gaussian_filter(x, 1, axes=[0, 0])",
    "sobel(x, 2)",
    "sobel(x, mode='edge')",
    "sobel(x, output=x[1:])",
    "convolve(x, [1, 2])",
    "correlate1d(x, [1, 2], origin=1)",
    "uniform_filter1d(x, 0)",
    "median_filter(x)",
    "median_filter(x * 1j, 3)",
    "rank_filter(x, 9, 3)",
    "grey_erosion(x)",
    "binary_erosion(x, iterations=1.5)",
    "binary_erosion(x, mask=x[1:])",
    "label(x, [[1, 1, 0], [0, 1, 0], [0, 0, 0]])",
    "label(np.arange(600) % 2, output=np.uint8)",
    "distance_transform_edt(x, return_distances=False)",
    "zoom(x, 2, order=6)",
    "zoom(x, -1)",
    "map_coordinates(x, [[1.0]])",
    "affine_transform(x, np.ones((3, 3)))",
    "rotate(x[0], 10)",
]


@pytest.mark.parametrize("call", BAD)
def test_bad_arguments_raise_as_in_scipy(call):
    with pytest.raises((AssertionError, RuntimeError, TypeError, ValueError)) as scipys:
        eval(f"n.{call}", {"n": scipy.ndimage, "x": PICTURE, "np": np})
    with pytest.raises(scipys.type):
        eval(f"n.{call}", {"n": ndimage, "x": pw.tensor(PICTURE), "np": np})


def test_what_is_not_served_runs_in_scipy():
    x = sample((2,) * 5)
    with pytest.warns(match="scipy.ndimage.zoom"), counting() as change:
        found = ndimage.zoom(pw.tensor(x), 2)
    assert change.host_fallbacks == 1
    assert_array_equal(found.numpy(), scipy.ndimage.zoom(x, 2))


WITHOUT_SCIPY = """
import sys
sys.modules["scipy"] = None
import pyweb_tensor as pw
from pyweb_tensor.scipy import ndimage
x = pw.tensor([0, 1, 0, 1], device="cpu")
print(ndimage.label(x)[1])
for call in lambda: ndimage.watershed_ift, lambda: ndimage.zoom(x.reshape(1, 1, 1, 1, 4), 2):
    try:
        call()
    except (AttributeError, NotImplementedError) as error:
        print(error)
"""


@pytest.mark.cpu_only
def test_without_scipy_only_what_is_missing_raises_and_by_name():
    output = subprocess.check_output([sys.executable, "-c", WITHOUT_SCIPY], text=True)
    count, name, arguments = output.splitlines()
    assert count == "2"
    assert "watershed_ift" in name and "install SciPy" in name
    assert "ndimage.zoom" in arguments and "install SciPy" in arguments
