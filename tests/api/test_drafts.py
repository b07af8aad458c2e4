"""A product's draft gives the bits of the tiles that it stands for."""

from functools import partial

import numpy as np
import pytest

import pyweb_tensor as pw
from pyweb_tensor._src.backends.webgpu.codegen import schedule
from pyweb_tensor._src.backends.webgpu.drafts import draft_of
from pyweb_tensor._src.runtime.devices import devices

conv2d = pw.nn.functional.conv2d


def attention(q, k):
    return pw.nn.functional.scaled_dot_product_attention(q, k, k, is_causal=True)


def filter_gradient(x, w):
    return pw.grad(lambda w: (conv2d(x, w, stride=2) ** 2).sum())(w)


CASES = {
    "ragged": (lambda a, b: (a @ b.T + b[:, 0]).relu(), (67, 45), (70, 45)),
    "slices": (pw.matmul, (20, 300), (300, 24)),
    "parts": (pw.matmul, (16, 8200), (8200, 16)),
    "batches of views": (lambda a, b: a[:, ::-1].mT @ b[1:], (3, 33, 18), (34, 17)),
    "float16": (lambda a, b: a.astype(pw.float16) @ b.astype(pw.float16), (17, 70), (70, 19)),
    "convolution": (partial(conv2d, padding=1), (2, 9, 7, 5), (10, 9, 3, 3)),
    "attention": (attention, (1, 2, 70, 16), (1, 2, 70, 16)),
    "gradient": (filter_gradient, (4, 3, 15, 15), (16, 3, 3, 3)),
}


@pytest.mark.parametrize("case", CASES)
def test_a_draft_gives_the_same_bits(case, monkeypatch):
    backend = devices.default
    if backend.kind != "webgpu":
        pytest.skip("only WebGPU has drafts")
    monkeypatch.setattr(schedule, "LARGE_WORK", 0)
    monkeypatch.setattr(backend, "plans", {})
    function, *shapes = CASES[case]
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, np.float32) for shape in shapes)
    if case == "ragged":
        a[3, -1], b[-1, -1] = np.nan, np.inf
    expected = function(pw.tensor(a), pw.tensor(b)).numpy()

    launches, drafted = backend._launches, []

    def with_drafts(plan, values, _=None):
        drafts = {
            at: draft
            for at, kernel in enumerate(plan.kernels)
            if getattr(kernel, "multiplies", False)
            and (
                draft := draft_of(
                    backend.reviser, kernel, plan.capacities, schedule.choose(kernel, False)
                )
            )
        }
        drafted.extend(drafts)
        return launches(plan, values, drafts)

    backend.plans.clear()
    monkeypatch.setattr(backend, "_launches", with_drafts)
    np.testing.assert_array_equal(function(pw.tensor(a), pw.tensor(b)).numpy(), expected)
    assert drafted
