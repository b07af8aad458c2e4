"""Finite inputs give right results on wgpu with every shader rewritten as fast math allows."""

import math
import warnings
from importlib import import_module

import numpy as np
import pytest
import torch
from other_compilers import rewriting_shaders
from support.fast_math import with_fast_math
from support.wide import assert_accurate_product, badly_scaled, float_pairs, words

INFO = np.finfo(np.float32)
SIZES = [0, 1e-37, 1e-30, 1e-18, 1e-7, 0.3, 0.5, 1, 1.5, 2, 3, 20, 89, 100, 1e4, 6e14, 1e20, 1e30]
FINITE = np.array([*SIZES, 3e38, *(-size for size in SIZES[1:]), -3e38], np.float32)


@pytest.fixture(scope="module")
def pw():
    with rewriting_shaders(with_fast_math) as package:
        with pytest.warns(RuntimeWarning, match="does not keep NaN"):
            (package.arange(2) + 1).numpy()
        yield package


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_right_where_finite(found, expected, rtol=2e-5, atol=2e-38):
    is_finite = np.abs(expected) <= INFO.max
    assert is_finite.any()
    np.testing.assert_allclose(found.numpy()[is_finite], expected[is_finite], rtol, atol)


def exactly(name, *operands):
    with warnings.catch_warnings(action="ignore"):
        return getattr(np, name)(*(x.astype(np.result_type(x, float)) for x in operands))


def test_the_imitation_spoils_infinity_and_regroups(pw):
    @pw.vectorize(fastmath=True)
    def add_and_remove(x, big):
        return (x + big) - big

    assert math.isfinite((pw.tensor([np.inf]) * 2).item())
    assert add_and_remove(pw.tensor([1.0]), pw.tensor([1e30])).item() == 1


UNARY = """
    absolute arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil cos cosh exp exp2 expm1 floor
    isfinite log log10 log1p log2 nan_to_num reciprocal rint sign sin sinh spacing sqrt square tan
    tanh trunc
"""
BINARY = """
    add arctan2 divide floor_divide fmax fmin fmod heaviside hypot logaddexp logaddexp2
    maximum minimum nextafter power remainder subtract
"""
COMPLEX = """
    absolute angle arcsin arctanh cosh exp log log1p reciprocal sign sinh sqrt tanh
"""


@pytest.mark.parametrize("name", UNARY.split())
def test_functions_of_one_number(pw, name):
    expected = np.spacing(FINITE) if name == "spacing" else exactly(name, FINITE)
    assert_right_where_finite(getattr(pw, name)(pw.tensor(FINITE)), expected)


@pytest.mark.parametrize("name", BINARY.split())
def test_functions_of_two_numbers(pw, name):
    a, b = (x.copy() for x in np.meshgrid(FINITE, FINITE))
    expected = np.nextafter(a, b) if name == "nextafter" else exactly(name, a, b)
    atol = 1e-6 if name.startswith("logadd") else 2e-38
    found = getattr(pw, name)(pw.tensor(a), pw.tensor(b))
    assert_right_where_finite(found, expected, atol=atol)


@pytest.mark.parametrize("name", COMPLEX.split())
def test_functions_of_a_complex_number(pw, name):
    z = (FINITE[:, None] + 1j * FINITE).astype(np.complex64)
    assert_right_where_finite(getattr(pw, name)(pw.tensor(z)), exactly(name, z), 1e-4, 1e-6)


@pytest.mark.parametrize("shape", [(5, 3), (3, 1001), (2, 70_000), (300, 8)])
def test_extremes(pw, shape):
    values = normal(*shape) * 1e30
    values[0], values[1] = -np.abs(values[0]), np.abs(values[1])
    x = pw.tensor(values)
    for name in ("max", "min", "argmax", "nanmax", "nanmin", "nanargmin", "ptp"):
        for axis in (0, 1):
            found, expected = getattr(pw, name)(x, axis), getattr(np, name)(values, axis)
            np.testing.assert_array_equal(found.numpy(), expected, err_msg=name)


def test_scans_sorts_and_scatters_of_extremes(pw):
    values = normal(3, 777) - 200
    x = pw.tensor(values)
    for compute in (
        lambda xp, x: xp.maximum.accumulate(x, 1),
        lambda xp, x: xp.minimum.accumulate(-x, 1),
        lambda xp, x: xp.logaddexp.accumulate(x, 1),
        lambda xp, x: xp.logaddexp.reduce(x, 1),
        lambda xp, x: xp.sort(x),
        lambda xp, x: xp.nanmedian(x, 1),
        lambda xp, x: xp.nanquantile(x, 0.3, 1),
        lambda xp, x: xp.max(x + 1j * x, 1),
        lambda xp, x: xp.max(x, 1, where=x < -200, initial=-np.inf),
        lambda xp, x: xp.clip(x, -200, np.inf),
    ):
        np.testing.assert_allclose(compute(pw, x).numpy(), compute(np, values), 1e-5)


def test_rounding_to_more_places_than_a_number_has(pw):
    values = np.float32([3e38, -1e36, 1.5])
    for decimals in (5, 50):
        np.testing.assert_array_equal(pw.round(pw.tensor(values), decimals).numpy(), values)


@pytest.mark.parametrize("order", [2, 3, -1])
def test_norms(pw, order):
    rows = np.float32([[0, 2, 3], [1e38, 1e37, 1e36], [1e-30, 1e-31, 1e-32]])
    with np.errstate(divide="ignore"):
        expected = np.linalg.norm(rows.astype(float), order, 1)
    np.testing.assert_allclose(pw.linalg.norm(pw.tensor(rows), order, 1).numpy(), expected, 1e-5)


def test_64_bit_products_and_quotients(pw):
    a, b = badly_scaled(45, 1001, 47)
    assert_accurate_product(pw.tensor(a) @ pw.tensor(b), a, b)
    a, b = words(a.size).reshape(a.shape), words(b.size, 1).reshape(b.shape)
    np.testing.assert_array_equal((pw.tensor(a) @ pw.tensor(b)).numpy(), a @ b)
    a, b = float_pairs(2000)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal((pw.tensor(a) / pw.tensor(b)).numpy(), a / b)


def both(pw, compute, *arrays):
    """Compare a result and its gradients with PyTorch's."""
    outcomes = []
    for library in (torch, import_module(f"{pw.__name__}.torch")):
        inputs = [library.tensor(array, requires_grad=True) for array in arrays]
        result = compute(library, library.nn.functional, *inputs)
        (result * library.tensor(normal(*result.shape, seed=9))).sum().backward()
        outcomes.append([t.detach().cpu().numpy() for t in (result, *(x.grad for x in inputs))])
    for expected, found in zip(*outcomes, strict=True):
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(found, expected, 1e-3, 1e-4)


def test_max_pooling_with_padding(pw):
    both(pw, lambda _, F, x: F.max_pool2d(x, 3, 2, 1), normal(2, 3, 7, 7) - 200)


@pytest.mark.parametrize("length", [7, 1000])
@pytest.mark.parametrize(
    "compute",
    [
        lambda t, F, x: x.softmax(-1),
        lambda t, F, x: x.logsumexp(-1),
        lambda t, F, x: F.log_softmax(x, -1)[:, 0],
        lambda t, F, x: F.cross_entropy(x, t.tensor([0, 0, 0, 0]), reduction="none"),
    ],
    ids=["softmax", "logsumexp", "log_softmax", "cross_entropy"],
)
def test_softmax_of_masked_and_of_distant_scores(pw, compute, length):
    scores, hidden = normal(4, length), normal(4, length, seed=1) > 0
    scores[1], scores[2, 0], scores[2, 1] = scores[1] - 200, 3e38, -3e38
    hidden[:, :2] = False
    both(pw, lambda t, F, x: compute(t, F, x.masked_fill(t.tensor(hidden), -math.inf)), scores)


def masks(queries, keys):
    seen = normal(queries, keys, seed=3) > 0
    seen[0], seen[1, :-1], seen[1, -1] = False, False, True
    return {
        "none": {},
        "causal": {"is_causal": True},
        "bool": {"attn_mask": seen},
        "infinite": {"attn_mask": np.where(seen, normal(queries, keys), -np.inf)},
        "lowest": {"attn_mask": np.where(seen, 0, INFO.min).astype(np.float32)},
    }


@pytest.mark.parametrize("mask", masks(2, 2))
@pytest.mark.parametrize(
    ("queries", "keys", "width"),
    [(3, 300, 8), (37, 70, 8), (9, 11, 6)],
    ids=["decode", "flash", "composite"],
)
def test_attention(pw, queries, keys, width, mask):
    arrays = [normal(2, n, width, seed=n + at) for at, n in enumerate((queries, keys, keys))]
    options = masks(queries, keys)[mask]

    def attend(t, F, *inputs):
        given = {k: v if v is True else t.tensor(v) for k, v in options.items()}
        return F.scaled_dot_product_attention(*inputs, **given)

    both(pw, attend, *arrays)
    expected = attend(torch, torch.nn.functional, *map(torch.tensor, arrays))
    found = attend(pw, pw.nn.functional, *map(pw.tensor, arrays))
    np.testing.assert_allclose(found.numpy(), expected, 1e-3, 1e-4)


@pytest.mark.parametrize("mask", masks(2, 2))
def test_attention_that_keeps_no_weights(pw, monkeypatch, mask):
    module = import_module(f"{pw.__name__}._src.graph.functions.attention")
    monkeypatch.setattr(module, "KEPT_WEIGHTS", 0)
    test_attention(pw, 37, 70, 8, mask)


@pytest.mark.parametrize("need_weights", [False, True])
def test_a_layer_with_a_causal_mask_and_padding(pw, need_weights):
    layer, twin = pw.nn.MultiheadAttention(8, 2), torch.nn.MultiheadAttention(8, 2)
    layer.load_state_dict({name: t.numpy() for name, t in twin.state_dict().items()})
    x, causal = normal(20, 2, 8), np.triu(np.full((20, 20), -np.inf, np.float32), 1)
    padding = np.where(np.arange(20) < [[20], [11]], 0, -np.inf).astype(np.float32)
    found, expected = (
        module(*map(t.tensor, (x, x, x, padding)), need_weights, t.tensor(causal))[0].detach()
        for t, module in ((pw, layer), (torch, twin))
    )
    np.testing.assert_allclose(found.numpy(), expected, 1e-3, 1e-4)


def test_sampling_a_token(pw):
    from pyweb_tensor.pipelines._generation import Sampling, choose

    logits = normal(50) * 3
    logits[::7] = INFO.min
    for temperature in (1e-3, 0.7):
        settings = Sampling(True, temperature, 20, 0.9, 0.0, 1.0)
        for chance in (0.1, 0.9):
            found, expected = (
                choose(pw.tensor(logits, device=device), settings, chance, None).item()
                for device in ("webgpu", "cpu")
            )
            assert found == expected


def test_a_kernel_that_starts_from_infinity(pw):
    @pw.kernel
    def nearest(out, distances):
        i, best = pw.global_id(0), math.inf
        for j in range(distances.shape[1]):
            if distances[i, j] < best:
                best = distances[i, j]
        out[i] = best

    distances, out = np.abs(normal(4, 9)) + 200, pw.zeros(4)
    nearest(out, pw.tensor(distances), grid=4)
    np.testing.assert_array_equal(out.numpy(), distances.min(1))
