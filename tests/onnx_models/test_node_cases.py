"""The node cases that the `onnx` package makes: each is right, or is refused when it loads."""

import warnings
import zlib

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import pyweb_tensor as pw

SAMPLED = 12  # One case in so many runs on WebGPU in `make test`.


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases(None)


def as_arrays(value):
    if isinstance(value, list):
        return [as_arrays(item) for item in value]
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def assert_same(found, expected, rtol, atol):
    if expected is None:
        assert found is None
    elif isinstance(expected, list):
        for a, b in zip(found, expected, strict=True):
            assert_same(a, b, rtol, atol)
    else:
        assert (found.dtype.name, found.shape) == (expected.dtype.name, expected.shape)
        if found.dtype is pw.bfloat16:  # As ONNX's own runner does.
            expected, rtol = expected.astype(np.float32), max(rtol, 2**-6)
        if found.dtype.kind in "fc":
            np.testing.assert_allclose(found.numpy(), expected, rtol, atol)
        else:
            np.testing.assert_array_equal(found.numpy(), expected)


def passes(case):
    try:
        session = pw.onnx.InferenceSession(case.model.SerializeToString())
    except NotImplementedError:
        return False
    names = [port.name for port in session.get_inputs()]
    for inputs, outputs in case.data_sets:
        found = session.run(None, dict(zip(names, as_arrays(list(inputs)), strict=True)))
        assert_same(found, as_arrays(list(outputs)), case.rtol, case.atol)
    return True


def count_passes(cases):
    passed, wrong, fallbacks = 0, [], pw.stats().host_fallbacks
    for case in cases:
        try:
            passed += passes(case)
        except Exception as error:
            wrong.append(f"{case.name}: {error!r:.400}")
    print(f"{passed} pass, {len(cases) - passed - len(wrong)} are refused, {len(wrong)} are wrong")
    assert not wrong, "\n".join(wrong)
    assert pw.stats().host_fallbacks == fallbacks
    return passed


def test_all_on_numpy_or_a_sample_on_the_gpu(cases, device):
    if device.kind != "cpu":
        cases = [case for case in cases if zlib.crc32(case.name.encode()) % SAMPLED == 0]
    assert count_passes(cases) >= 0.75 * len(cases)


@pytest.mark.slow
def test_all(cases):
    assert count_passes(cases) >= 1700
