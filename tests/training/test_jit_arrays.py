"""A NumPy array that is passed to a jitted function, against the plain function on the array."""

import numpy as np
import pytest

import pyweb_tensor as pw
import pyweb_tensor.numpy as pnp
from pyweb_tensor import nn, torch

EXPRESSIONS = [
    "a / 255",
    "(a[1:].T * 0.5 + 1).sum(axis=0)",
    "a.mean()",
    "a.argmax()",
    "np.cumsum(a)",
    "np.multiply(a, np.float64(2))",
    "a[a > 1].sum()",
    "a.astype(float) * pw.ones(3)",
    "a.sum(0, np.dtype('f8')) * pw.ones(3)",
    "a.astype('float64') * pw.ones(3)",
    "a * 2 if isinstance(a, np.ndarray) and isinstance(a[0] + 1, np.ndarray) else a",
    "a * 2 if isinstance(a.sum(), np.ndarray) or isinstance(pw.abs(a), np.ndarray) else a * 3",
    "pw.sqrt(a)",
    "pw.mean(a)",
    "pw.tensor(a) / 4",
    "pw.asarray(a) / 4",
    "(a * pw.ones(3)).argmax()",
    "(a * pnp.ones(3, np.float32)).argmax()",
    "(torch.ones(3) * a).argmax()",
    "torch.from_numpy(a).add_(1)",
    "torch.from_numpy(a[0]).mul_(2).sum()",
    "torch.from_numpy(a / 4) * torch.ones(3)",
    "torch.as_tensor(a).add_(1)",
    "torch.as_tensor(a, dtype=torch.float16).add_(1)",
    "torch.tensor(a).add_(1)",
    "torch.Tensor(a)",
]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_array_gives_its_own_answer(expression, dtype):
    f = eval(f"lambda a: {expression}", {"np": np, "pw": pw, "pnp": pnp, "torch": torch})
    jitted = pw.jit(f)
    for turn in range(4):
        a, b = (np.arange(6, dtype=dtype).reshape(2, 3) + turn for _ in range(2))
        wanted, found = f(a), jitted(b)
        assert type(found) is (type(wanted) if isinstance(wanted, pw.Tensor) else pw.Tensor)
        if np.intp(0).itemsize == 8 or wanted.dtype.kind == "f":  # Pyodide's indices have 32 bits.
            assert str(found.dtype) == str(wanted.dtype)
        np.testing.assert_allclose(found.tolist(), wanted.tolist(), rtol=1e-6)
        assert a.tolist() == b.tolist()
    assert jitted.replays == 2


def test_scaled_pixels_go_into_a_float32_model():
    model, pixels = nn.Linear(3, 2), np.arange(6, dtype=np.uint8).reshape(2, 3)
    f = pw.jit(lambda a: (model(a / 255), a / 255 @ model.weight.T + model.bias))
    wanted = model(pw.tensor(pixels) / 255).tolist()
    for _ in range(3):
        for found in f(pixels):
            assert found.dtype == pw.float32
            np.testing.assert_allclose(found.tolist(), wanted, atol=1e-6)
    assert f.replays == 1


def test_an_array_that_is_handed_back_is_an_ordinary_tensor():
    f, a = pw.jit(lambda a: (a, a[1:], a + 1)), np.arange(3, dtype=np.int32)
    for _ in range(3):
        assert [(x / 2).dtype for x in f(a)] == [pw.float32] * 3
