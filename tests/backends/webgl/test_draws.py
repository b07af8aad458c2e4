"""What is particular to fragment shaders: texels, passes and blocks. Run with `--device webgl`."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import basic_indices
from support.compare import (
    assert_equal,
    assert_same,
    check,
    conv2d,
    counting,
    resident,
    sample,
    small_ints,
)

import pyweb_tensor as pw
from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.shader_lib.parser import declaration
from pyweb_tensor._src.backends.shader_lib.text import declarations
from pyweb_tensor._src.backends.webgl import backend as webgl_backend
from pyweb_tensor._src.backends.webgl.codegen import passes
from pyweb_tensor._src.backends.webgl.codegen.translation import translate
from pyweb_tensor._src.runtime.devices import devices


def test_the_whole_library_is_glsl_to_the_browser():
    names = [name for name in declarations() if not name.startswith("subgroup")]
    head = "#version 300 es\nprecision highp float;\nuniform uint p_zero;\nout vec4 colour;"
    source = f"{head}\n{translate(map(declaration, names))}\nvoid main() {{ colour = vec4(0); }}"
    backend = devices.default
    assert browser.call(backend.player, "compile", len(backend._programs.numbers), [source]) == ""


def test_this_adapter_passes_the_self_test():
    assert devices.default.player.losesSpecials() is False


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64", "complex128"])
@settings(max_examples=settings().max_examples // 2)
@given(basic_indices((6, 12, 20), allow_ellipsis=False), st.booleans())
def test_a_write_leaves_its_neighbours_in_the_texel_and_the_row(dtype, index, reads_itself):
    array = sample((6, 12, 20), dtype)
    tensor, values = resident(array), sample(array[index].shape, dtype, 1)
    tensor[index] = tensor[index] + pw.tensor(values) if reads_itself else pw.tensor(values)
    with np.errstate(over="ignore"):
        array[index] = array[index] + values if reads_itself else values
    assert_equal(tensor, array)


def test_results_that_overwrite_each_others_inputs():
    x, y = small_ints(1001), small_ints(1001, 1)
    a, b = resident(x), resident(y)
    for _ in range(3):
        a, x = a * 2 + b, x * 2 + y
        b, y = b - a, y - x
        pw.eval(a, b)
    assert_same(pw.stack([a, b]), np.stack([x, y]))


def test_a_reduction_of_several_passes(device):
    x = small_ints(300_007)
    x[[290_001, 299_999]] = 9
    assert x.size > 4 * device.limits["maxTextureDimension2D"]
    check(lambda xp, a: xp.stack([a.sum(), a.max(), a[::-3].sum()]), x)
    check(lambda _, a: a.argmax(), x)


@pytest.fixture(params=[False, True], ids=["fetched", "sampled"])
def blocks(request, monkeypatch):
    """Small products in blocks and in bands, as a GPU and as a software adapter would have them."""
    backend = devices.default
    monkeypatch.setattr(passes, "MIN_WORK", 0)
    monkeypatch.setattr(webgl_backend, "BAND_WORK", 500)
    monkeypatch.setattr(backend, "plans", {})
    monkeypatch.setattr(backend, "_adapter", backend._adapter._replace(is_software=request.param))


@pytest.mark.usefixtures("blocks")
class TestBlocks:
    @pytest.mark.parametrize(
        "product",
        [
            lambda a, b: a @ b,
            lambda a, b: a @ a,
            lambda a, b: a.T @ b.T + 1,
            lambda a, b: a[::-1, 4:] @ b[:3:-1, 8:],
            lambda a, b: a[1:, :37] @ b[:37, :30],
            lambda a, b: a[::2, 3:] @ b[2:-1, 1::2] > 0,
            lambda a, b: a.reshape(4, 10, 40).transpose(1, 0, 2) @ b,
            lambda a, b: a.reshape(2, 20, 40) @ b.reshape(2, 40, 20),
            lambda a, b: a.reshape(8, 200)[:, :199] @ b.reshape(200, 8)[1:],
            lambda a, b: a.__imatmul__(b),
        ],
    )
    def test_layouts(self, product):
        a, b = small_ints((40, 40)), small_ints((40, 40), 1)
        assert "mat4" in pw.explain(product(pw.tensor(a), pw.tensor(b)))
        check(lambda _, a, b: product(a, b), a, b)

    def test_what_lies_past_an_operand_does_not_count(self):
        a, b = np.full((2, 12, 12), np.nan, np.float32)
        a[:9, :10], b[:10, :11] = small_ints((9, 10)), small_ints((10, 11), 1)
        check(lambda _, a, b: a[:9, :10] @ b[:10, :11], a, b)

    def test_a_long_product_is_cut_into_parts(self):
        check(lambda _, a, b: a @ b, small_ints((9, 5001)), small_ints((5001, 10), 1))

    def test_halves_and_two_results(self):
        a, b = small_ints((16, 24)).astype(np.float16), small_ints((24, 12), 1).astype(np.float16)
        product = pw.tensor(a) @ pw.tensor(b)
        active = product.relu()
        pw.eval(product, active)
        assert_equal(pw.stack([product, active]), np.stack([a @ b, np.maximum(a @ b, 0)]))

    def test_convolution(self):
        x, weight = small_ints((2, 6, 9, 11)), small_ints((18, 3, 3, 2), 1)
        expected = conv2d(x, weight, (2, 1), (1, 1), groups=2)
        assert_same(pw.conv2d(x, weight, None, (2, 1), 1, groups=2), expected)


@pytest.mark.parametrize(
    "case, fallbacks",
    [
        (lambda xp, a: (a @ a.T).max(0) + a.sum(1), 0),
        (lambda xp, a: a.take(xp.arange(5, dtype=xp.int32)[::-1], 0), 0),
        (lambda xp, a: xp.cumsum(a * 2, 1) + 1, 1),
        (lambda xp, a: xp.sort(a * 2) + 1, 1),
    ],
)
def test_only_what_a_fragment_cannot_do_leaves_the_gpu(case, fallbacks):
    with counting() as work:
        check(case, small_ints((9, 14)))
    assert work.host_fallbacks == fallbacks


def test_scatter_runs_on_the_host():
    x = small_ints(50)
    tensor, at = resident(x), np.array([7, 3, 40], np.int32)
    with counting() as work:
        tensor[resident(at)] = x[at] = 9
        assert_same(tensor, x)
    assert work.host_fallbacks == 1


def test_a_kernel_that_cannot_be_drawn_runs_on_the_host(monkeypatch):
    x = small_ints((7, 9))
    tensor = resident(x)
    monkeypatch.setattr(passes, "_can_draw", lambda _: False)
    monkeypatch.setattr(devices.default, "plans", {})
    with counting() as work:
        tensor[2:5, ::2] += 3
        x[2:5, ::2] += 3
        assert_same(tensor, x)
    assert work.host_fallbacks == work.dispatches == 1


@pytest.mark.slow
def test_a_large_tensor_is_loaded_in_pieces(tmp_path):
    array = sample((1501, 1503), "int16")
    np.save(tmp_path / "large.npy", array)
    assert_equal(pw.load(tmp_path / "large.npy")[::50] + 1, array[::50] + 1)


@pw.vectorize
def halve(x, count):
    for _ in range(count):
        x = 0.5 * x + 1.0
    return x


def test_long_work_goes_in_bands_and_in_several_lists(monkeypatch):
    backend, lists = devices.default, []
    send = backend._send
    monkeypatch.setattr(webgl_backend, "BAND_WORK", 10**6)
    monkeypatch.setattr(backend, "plans", {})
    monkeypatch.setattr(backend, "_send", lambda words: lists.append(words[:]) or send(words))

    def bands(tensor):
        pw.eval(tensor)
        words = lists.pop()
        return words[words[0] + 5]  # After the slots come DRAW, a length, the program and a flag.

    x = resident(np.zeros(4096, np.float32))
    wide = x.astype("float64")
    pw.eval(wide)
    assert bands(pw.exp(x)) == 1 < bands(pw.exp(wide))
    slow = halve(x, 300)
    assert bands(halve(x, 2)) == 1 and bands(slow) > 4
    assert_same(slow, np.full(4096, 2.0))

    lists.clear()
    assert_same(x.reshape(64, 64).sum(0).sum() + x, np.zeros(4096))
    assert len(lists) == 3
