"""Tensors print exactly as in PyTorch."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.pytorch import agree, ours, real

pytestmark = pytest.mark.cpu_only

OPTIONS = [{}, {"precision": 2, "linewidth": 40}, {"sci_mode": False}, {"sci_mode": True}]
OPTIONS += [{"threshold": 5, "edgeitems": 2}, {"profile": "short"}]


@settings(max_examples=200)
@given(
    st.sampled_from([(), (0,), (2, 0), (3,), (30,), (2, 3), (2, 2, 9), (1200,), (8, 7, 20)]),
    st.sampled_from(["float32", "float64", "float16", "int64", "int32", "bool", "complex64"]),
    st.sampled_from([0, 1e-5, 0.1, 1, 100, 3000, 1e9]),
    st.sets(st.sampled_from(["whole", "special", "tracked", "narrow"])),
    st.sampled_from(OPTIONS),
)
def test_any_tensor(shape, dtype, scale, traits, options):
    rng = np.random.default_rng(0)
    values = np.asarray(rng.uniform(1, 2, shape) if "narrow" in traits else rng.normal(size=shape))
    values = np.asarray(values * scale * (1 - 2j if dtype == "complex64" else 1))
    if "special" in traits and values.size > 2 and dtype.startswith("float"):
        values.flat[:3] = np.nan, -np.inf, -0.0
    with np.errstate(all="ignore"):
        values = np.asarray(values.round() if "whole" in traits else values).astype(dtype)

    def printed(torch):
        torch.set_printoptions(**options)
        x = torch.tensor(values, requires_grad="tracked" in traits and dtype.startswith("float"))
        return str(x), repr(torch.nn.Parameter(x, x.requires_grad)), repr(x.clone()), str(x.shape)

    try:
        agree(printed)
    finally:
        for torch in (ours, real):
            torch.set_printoptions(profile="default")
