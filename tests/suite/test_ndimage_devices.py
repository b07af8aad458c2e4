"""Each way in which `ndimage` computes gives what "cpu" does, which tests/scipy holds to SciPy."""

import numpy as np
import pytest
from support.compare import counting, resident, sample

import pyweb_tensor as pw
from pyweb_tensor.scipy import ndimage

PICTURE = sample((21, 37))
# With the most dispatches that each may take.
FORMULAS = {
    "gaussian_filter(x, 1.0)": 4,
    "sobel((x * 9).astype('int8'), mode='wrap')": 5,
    "correlate(x, x[:3, :2], mode='constant', cval=1)": 2,
    "median_filter(x, 3)": 2,
    "binary_opening(x > -1)": 3,
    "map_coordinates(x, x[:2] * 9, order=2, mode='mirror')": 7,
    "zoom(x, 1.5, order=1)": 2,
}
KERNELS = {
    "median_filter(x, 4)": 4,
    "label(x > 0)[0]": 12,
    "distance_transform_edt(x > -2)": 8,
    "sum_labels(x, x > 0, [1, 0])": 14,
}


@pytest.mark.not_on_cpu
@pytest.mark.parametrize("call", FORMULAS | KERNELS)
def test_a_device_agrees_with_the_reference(device, call):
    wanted = eval(f"ndimage.{call}", {"ndimage": ndimage, "x": pw.tensor(PICTURE, device="cpu")})
    wanted, x = wanted.numpy(), resident(PICTURE)
    with counting() as change:
        pw.eval(found := eval(f"ndimage.{call}", {"ndimage": ndimage, "x": x}))
    assert found.device == device
    np.testing.assert_allclose(found.numpy(), wanted, atol=1e-5, strict=True)
    if device.kind != "webgl" or call in FORMULAS:
        assert not change.host_fallbacks
    if device.kind == "webgpu":
        assert change.dispatches <= (FORMULAS | KERNELS)[call]
