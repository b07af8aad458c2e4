"""Pyodide, with no package but NumPy, and without a way to block."""

import subprocess
import sys

import onnx
import pytest
from graphs import model, normal

SCRIPT = """
import numpy as np
import pyweb_tensor as pw

await pw.init("webgpu")
session = await pw.onnx.InferenceSession.create("m.onnx")
(y,) = await session.run_async(None, {"at": np.array([3, 0, 1], np.int64)})
print(y.dtype, await y.tolist_async())
"""


@pytest.mark.slow
def test_a_model_runs(tmp_path):
    text = "(int64[n] at) => (int64[1, k] y) { a = Gather(w, at) b = Relu(a) y = NonZero(b) }"
    proto = model(text, w=abs(normal(40)) * ([1, 1, 1, -1] * 10))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    (tmp_path / "app.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "pyweb_tensor.cli", "run", "--no-jspi"]
    result = subprocess.run([*command, "app.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "int64 [[1, 2]]\n", result.stderr
