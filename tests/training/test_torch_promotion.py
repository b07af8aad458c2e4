"""PyTorch's spelling keeps PyTorch's dtypes, and computes in no float64 on the way."""

import numpy as np
import pytest
import torch as real
from support.compare import assert_equal

import pyweb_tensor as pw
from pyweb_tensor import torch


@pytest.mark.parametrize(
    "call",
    [
        lambda t, n, x: [n / 2, 2 / n, n * 0.5, n + x, x - n, x * n.sum(), n**0.5, x**n, n % 1.5],
        lambda t, n, x: [n.sqrt(), t.log(n), t.log2(n), t.atan2(n, x), t.maximum(n, x)],
        lambda t, n, x: [t.where(n > 1, n, x), t.cat([n, x]), t.stack([n, x]), n.clamp(1.5)],
        lambda t, n, x: [(x > 1).sum() / len(x), x.half() * n, n.int() * np.int64(2), n < x],
        lambda t, n, x: [x.clone().div_(n), t.tensor([1e40]), t.arange(0, n[2], 0.5)],
    ],
)
def test_pytorchs_spelling_has_pytorchs_dtypes(call):
    ours, theirs = (call(t, t.tensor([1, 2, 3]), t.tensor([0.5, 2, 4])) for t in (torch, real))
    for found, expected in zip(ours, theirs, strict=True):
        assert "float64" not in str(pw.explain(found))
        assert_equal(found, expected.numpy(), rtol=1e-6)
