"""Small models from ONNX's text syntax, and onnxruntime as the judge."""

import numpy as np
import onnx
import onnxruntime

import pyweb_tensor as pw

onnxruntime.set_default_logger_severity(3)


def model(text, opset=18, **weights):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "own": 1]>'
    found = onnx.parser.parse_model(f"{header} g {text}")
    for name, array in weights.items():
        found.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return found


def session(*args, **weights):
    return pw.onnx.InferenceSession(model(*args, **weights).SerializeToString())


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def assert_matches(proto, *feeds, tolerance=1e-5):
    data = proto if isinstance(proto, (str, bytes)) else proto.SerializeToString()
    ours, theirs = pw.onnx.InferenceSession(data), onnxruntime.InferenceSession(data)
    for feed in feeds:
        for found, expected in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            np.testing.assert_allclose(found.numpy(), expected, tolerance, tolerance, strict=True)
    return ours


def dispatches(session, feed):
    session.run(None, feed)
    before = pw.stats()
    session.run(None, feed)[0].numpy()
    after = pw.stats()
    assert after.compiles == before.compiles
    return after.dispatches - before.dispatches
