"""Attention without a gradient, which on WebGPU is one kernel, against NumPy in float64."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.compare import counting, resident, sample

import pyweb_tensor as pw
from pyweb_tensor._src.backends.webgpu.codegen import schedule
from pyweb_tensor._src.graph.functions import attention
from pyweb_tensor._src.runtime.devices import devices

attend = pw.nn.functional.scaled_dot_product_attention
IS_BRIEF = settings().max_examples < 40  # Each shader takes a software adapter a second or so.
FLASHES = [flash for width in (32, 64, 128) for flash in schedule.flash_variants(width)]
BOTH = pytest.mark.parametrize("length", [3, 37], ids=["decode", "flash"])


def expected(q, k, v, mask=None, is_causal=False):
    q, k, v = (np.asarray(x, np.float64) for x in (q, k, v))
    with np.errstate(all="ignore"):
        scores = q @ k.mT / np.sqrt(q.shape[-1])
        if mask is not None:
            scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
        if is_causal:
            scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
        top = scores.max(-1, keepdims=True)
        weights = np.exp(scores - top)
        weights /= weights.sum(-1, keepdims=True)
        return np.where(np.isneginf(top) & (mask is not None), 0, weights) @ v


def operands(length, keys, width=8, batch=(2,), columns=None):
    sizes = (length, width), (keys, width), (keys, columns or width)
    return [sample((*batch, *size), seed=at) for at, size in enumerate(sizes)]


def agrees(*arrays, **options):
    found = attend(*arrays, **options).numpy()
    np.testing.assert_allclose(found, expected(*arrays, **options), rtol=2e-5, atol=2e-6)


@BOTH
def test_heads_side_by_side_take_one_dispatch(length, device):
    qkv, mask = sample((2, length, 3, 2, 8)), sample((2, 1, 1, length), "bool")
    packed, allowed = resident(qkv), resident(mask)
    with counting() as change:
        mixed = attend(*packed.transpose(2, 0, 3, 1, 4), allowed)
        found = mixed.transpose(0, 2, 1, 3).reshape(2, length, 16).numpy()
    whole = expected(*qkv.transpose(2, 0, 3, 1, 4), mask).transpose(0, 2, 1, 3)
    np.testing.assert_allclose(found, whole.reshape(found.shape), atol=2e-6)
    assert change.dispatches <= 1 or device.kind != "webgpu"


@BOTH
@pytest.mark.parametrize("kind", ["float"] if IS_BRIEF else ["none", "bool", "float"])
def test_special_values(length, kind):
    q, k, v = operands(length, 300, batch=(6,))
    q[0, 1, 2] = k[1, 290, 0] = v[2, 5, 3] = np.nan
    k[3, 7, 1], v[4, 299, 0] = np.inf, np.inf
    k[5] *= 30  # Scores far apart.
    allowed = sample((length, 300), "bool")
    allowed[0], allowed[1, :280], allowed[:, 299] = False, False, np.arange(length) > 0
    mask = {"none": None, "bool": allowed, "float": np.where(allowed, 0, -np.inf).astype("f4")}
    found = attend(q, k, v, mask[kind]).numpy()
    np.testing.assert_allclose(found, expected(q, k, v, mask[kind]), atol=1e-4)


@BOTH
def test_a_mask_of_the_lowest_float_leaves_an_even_mix(length):
    q, k, v = operands(length, 300)
    found = attend(q, k, v, np.full((length, 300), np.finfo("f4").min)).numpy()
    np.testing.assert_allclose(found, v.mean(1, keepdims=True).repeat(length, 1), atol=1e-6)


@pytest.mark.parametrize(("length", "dtype"), [(3, "bfloat16"), (37, "float16")])
def test_half_precision_and_shared_heads(length, dtype, device):
    q, k, v = (pw.tensor(x).astype(dtype) for x in operands(length, 45, batch=(2, 4)))
    pw.eval(q, k, v)
    k, v = k[:, :2], v[:, 2:]
    wide = [x.numpy().astype("f4").repeat(times, 1) for x, times in ((q, 1), (k, 2), (v, 2))]
    with counting() as change:
        found = attend(q, k, v, is_causal=True, enable_gqa=True)
        pw.eval(found)
    assert found.dtype == q.dtype
    assert change.dispatches <= 1 or device.kind != "webgpu"
    np.testing.assert_allclose(found.numpy(), expected(*wide, is_causal=True), rtol=8e-3, atol=1e-5)


@settings(max_examples=1 if IS_BRIEF else 20)
@given(st.data())
def test_any_shapes_and_strides(data):
    length, keys = data.draw(st.integers(1, 70)), data.draw(st.integers(1, 140))
    width, columns = data.draw(st.sampled_from([(4, 1), (20, 7), (6, 6), (32, 132), (128, 128)]))
    q, k, v = operands(length, keys, width, (2, 3), columns)
    k = data.draw(st.sampled_from([k, k[:1], k[:, :1], k[0, 0]]))
    shape = data.draw(st.sampled_from([(), (keys,), (length, 1), (2, 1, length, keys)]))
    mask = sample(shape, data.draw(st.sampled_from(["bool", "float32"])))
    is_causal = data.draw(st.booleans())
    found = attend(pw.tensor(q[:, ::-1])[:, ::-1], pw.tensor(k.mT).mT, v, mask, is_causal=is_causal)
    np.testing.assert_allclose(found.numpy(), expected(q, k, v, mask, is_causal), atol=1e-5)


@pytest.mark.parametrize("flash", FLASHES[3:4] if IS_BRIEF else FLASHES, ids=repr)
def test_the_schedules_of_large_work(flash, monkeypatch):
    monkeypatch.setattr(schedule, "default_attention", lambda _: flash)
    monkeypatch.setattr(devices.default, "plans", {})
    agrees(*operands(133, 150, flash.columns), is_causal=True)


def test_a_replay_follows_the_position_in_a_cache():
    q, k, v = operands(1, 40)

    @pw.jit
    def step(cache, at):
        return attend(q, cache[0], cache[1], pw.arange(40) <= at)

    cache = pw.tensor(np.stack([k, v]))
    for at in (0, 17, 39):
        whole = expected(q, k[:, : at + 1], v[:, : at + 1])
        np.testing.assert_allclose(step(cache, at).numpy(), whole, atol=2e-6)


@pytest.mark.cpu_only
def test_without_the_kernel_queries_come_in_blocks(monkeypatch):
    for name in ("KEPT_WEIGHTS", "KEPT_PER_ELEMENT", "BLOCK_WEIGHTS"):
        monkeypatch.setattr(attention, name, 0)
    agrees(*operands(11, 9, 3), sample((11, 9), "bool"), is_causal=True)


@pytest.mark.parametrize(("length", "keys"), [(0, 3), (3, 0)])
def test_nothing_to_attend_to(length, keys):
    found = attend(*operands(length, keys)).numpy()
    np.testing.assert_array_equal(found, np.zeros((2, length, 8)))
