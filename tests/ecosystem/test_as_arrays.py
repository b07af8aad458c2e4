"""A call gives with tensors what it gives with arrays, in libraries that compute on the host."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image
from scipy import ndimage, optimize, sparse
from skimage import feature, filters, measure, morphology, transform

import pyweb_tensor as pw
import pyweb_tensor.numpy as pwnp

CALLS = [
    "morphology.dilation(image)",
    "morphology.binary_opening(image > 0.3, out=xp.zeros(image.shape, bool))",
    "morphology.area_opening(grey, 4)",
    "filters.rank.median(grey, np.ones((3, 3)))",
    "filters.threshold_otsu(grey)",
    "filters.sobel(image)",
    "feature.canny(image)",
    "measure.label(image > 0.5)",
    "measure.centroid(grey)",
    "transform.rotate(image, 30)",
    "[out := xp.zeros_like(image), ndimage.gaussian_filter(image, 1, output=out)][0]",
    "[out := image < 0, ndimage.binary_dilation(image > 0.9, output=out)][0]",
    "sparse.csr_array(np.eye(8)) @ image",
    "image @ sparse.csr_array(np.eye(8))",
    "sparse.diags(image[0]).toarray()",
    "optimize.minimize(lambda p: xp.cos(p[0]) + xp.exp(p[1] ** 2), [1.0, 1.0]).x.round(3)",
    "Image.fromarray(grey.T)",
    "xp.mean(gaps)",
    "xp.sqrt(gaps)",
    "image[0] - gaps",
    "gaps.groupby(xp.arange(8) % 3).mean()",
    "gaps[image[0] > 0.5]",
    "pd.DataFrame(np.eye(8)) * image",
    "field * xp.cos(latitude)",
    "xp.sum(field, axis=0)",
    "xr.DataArray(image, dims=['lat', 'lon']).shift(lat=1).mean('lon')",
]


@pytest.fixture(autouse=True)
def on_the_gpu_alone(monkeypatch):
    """Unlike the other tests here, these may fall back to NumPy, and have SciPy's default mode."""
    monkeypatch.setattr("scipy._lib._array_api_override.SCIPY_ARRAY_API", False)
    pw.set_default_device("webgpu")


def result(call, xp):
    image = np.random.default_rng(0).random((8, 8))
    names = {
        **{each.__name__.split(".")[-1]: each for each in (ndimage, optimize, sparse, Image)},
        **{each.__name__.split(".")[-1]: each for each in (feature, filters, measure)},
        **{each.__name__.split(".")[-1]: each for each in (morphology, transform)},
        "np": np,
        "pd": pd,
        "xr": xr,
        "xp": xp,
        "image": xp.array(image),
        "grey": xp.array((image * 255).astype("uint8")),
        "gaps": pd.Series([1.0, None, *range(6)], index=[*"abcdefgh"]),
        "field": xr.DataArray(image, dims=["lat", "lon"]),
        "latitude": xr.DataArray(image[0], dims=["lat"]),
    }
    found = eval(call, names)
    return getattr(found, "dims", None), [*getattr(found, "index", ())], np.array(found)


@pytest.mark.filterwarnings("ignore:.*no GPU version", "ignore::FutureWarning")
@pytest.mark.parametrize("xp", [pw, pwnp], ids=["pw", "numpy"])
@pytest.mark.parametrize("call", CALLS)
def test_a_call_gives_what_it_does_with_arrays(call, xp):
    (*labels, values), (*their_labels, expected) = result(call, xp), result(call, np)
    assert labels == their_labels
    np.testing.assert_allclose(
        values.astype(float), expected.astype(float), 1e-9, 1e-12, strict=True
    )


@pytest.mark.parametrize(
    "fit",
    [
        "optimize.minimize(lambda p: (p[0] - 2) ** 2 + (p[1] - 1) ** 2 + 10, pw.zeros(2)).x",
        "optimize.minimize(lambda p: pw.mean((p[0] * t + p[1] - y) ** 2), pw.ones(2)).x",
        "optimize.minimize(lambda p: pw.mean((p[0] * t + p[1] - y) ** 2), [0, 0]).x",
        "optimize.minimize(lambda p: pw.sum(pw.array([p[0] - 2, p[1] - 1, 9]) ** 2), [0, 0]).x",
        "optimize.minimize(lambda p: pw.linalg.norm(np.r_[p - [2, 1], 1]), [0, 0]).x",
        "optimize.least_squares(lambda p: p[0] * t + p[1] - y, pw.zeros(2)).x",
        "optimize.curve_fit(lambda x, a, b: a * pw.asarray(x) + b, t, y)[0]",
        "optimize.curve_fit(lambda x, a, b: a * pw.exp(-x / b), t, 2 * pw.exp(-t))[0]",
    ],
)
def test_an_optimizer_leaves_its_starting_point(fit):
    t = pw.linspace(0, 4, 20)
    found = eval(fit, {"optimize": optimize, "np": np, "pw": pw, "t": t, "y": 2 * t + 1})
    np.testing.assert_allclose(found, [2, 1], atol=1e-3)
    assert (t * np.sqrt(2)).dtype == pw.array([np.sqrt(2)]).dtype == pw.float32  # As before.


def test_pandas_gets_numpys_own_dtype():
    """From NumPy 2.6 on, nothing else passes `isinstance(dtype, np.dtype)`."""
    t = pw.ones(2)
    assert eval("t.dtype", {"__name__": "pandas.core.algorithms", "t": t}) is np.dtype("float32")
    assert t.dtype is pw.float32


@pytest.mark.parametrize("xp", [pw, pwnp], ids=["pw", "numpy"])
def test_an_output_that_has_to_be_numpys_own_class_is_refused(xp):
    with pytest.raises(TypeError, match=r"expected numpy\.ndarray"):
        ndimage.label(np.eye(3), output=xp.zeros((3, 3), "int32"))
