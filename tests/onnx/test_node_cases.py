"""The node cases that the `onnx` package makes: each is right, or is refused when it loads."""

import warnings
import zlib

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import pyweb_tensor as pw

PASSING = 1863
SAMPLED = 16  # One case in so many runs on WebGPU in `make test`.
# Tolerances, for the cases whose own are finer than the rounding in their expected values.
LOOSER = {
    "test_attention_4d_causal_fp16_expanded": (2e-3, 0),  # Two steps of float16.
    "test_dft_inverse": (1e-3, 1e-6),  # It expects 1.9e-7 where the answer is 0.
    "test_dft_inverse_opset19": (1e-3, 1e-6),
    "test_bernoulli_double_expanded": (0, 1),  # It expects one draw of unseeded coins.
}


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
        assert_same(found, as_arrays(list(outputs)), *LOOSER.get(case.name, (case.rtol, case.atol)))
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


def test_all_on_numpy(cases, on_numpy):
    assert count_passes(cases) >= PASSING


def test_a_sample(cases):
    sample = [case for case in cases if zlib.crc32(case.name.encode()) % SAMPLED == 0]
    assert count_passes(sample) >= 0.75 * len(sample)


@pytest.mark.slow
def test_all(cases):
    assert count_passes(cases) >= PASSING
