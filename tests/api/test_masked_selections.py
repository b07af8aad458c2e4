"""`x[mask]` stays at full length until something needs to know how many elements it has."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

import pyweb_tensor as pw
import pyweb_tensor.numpy as np
from pyweb_tensor import torch
from pyweb_tensor._src.tensor import masked

DATA = numpy.random.default_rng(0).normal(size=(7, 5)).astype("float32")
DATA[2, 3] = numpy.nan


def run(program, xp):
    x = xp.array(DATA) * 1
    return eval(program, {"np": xp, "x": x, "m": x > 0, "rows": x[:, 0] > 0, "copy": copy})


def assert_same(found, wanted):
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    assert numpy.isscalar(wanted) == np.isscalar(found)
    numpy.testing.assert_allclose(numpy.array(found), wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "statement",
    [
        "x[m] = x[m] ** 2 + 1",
        "x[m] += x[m]",
        "x[x > 0] = np.sqrt(x[x > 0]) * np.float32(2)",
        "x[m] = np.where(x[m] > 1, 1 / x[m], 0)",
        "x[rows] -= x[rows].mean(axis=0)",
        "x[1:, 2][rows[1:]] *= 3",
        "x[:, m[0]] /= 2",
        "x[0] = x[m].sum() + np.mean(x[m]) + np.sum(x[rows], 0)",
        "x[0] = x[x > 9].mean()",
        "x[m] = x[m].astype(int)",
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_masked_update_reads_nothing(statement):
    program = f"[exec({statement!r}), x][1]"
    before = pw.stats().readbacks
    found = run(program, np)
    assert pw.stats().readbacks == before
    assert_same(found, run(program, numpy))


@pytest.mark.parametrize(
    "program",
    [
        "x[m]",
        "x[m].mean()",
        "x[rows].mean(axis=1)",
        "x[rows].sum(-2)",
        "x[rows].sum(0, keepdims=True)",
        "x.astype(float)[m][::-1].max()",
        "m[m].mean()",
        "m[m].sum() / 2",
        "x[m][:, None] * x[m]",
        "x[m] + np.arange(len(x[m]))",
        "x[m] * x[~m][:1]",
        "x[rows] * x[0]",
        "np.concatenate([x[m], x[~m] * 2])",
        "np.sort(-x[m])",
        "np.asarray(x[m]).reshape(1, -1).T",
        "copy.deepcopy(x[m] + 1)",
        "2 ** (x > 1).astype(np.int32)[m]",
        "x[1][(x[0] > 0).astype(int)[m[1]]]",
    ],
)
def test_any_other_use_gives_numpys_result(program):
    assert_same(run(program, np), run(program, numpy))


@pytest.mark.parametrize("xp", [numpy, np])
def test_a_selection_is_a_copy_with_views_and_aliases_of_its_own(xp):
    x = xp.arange(6.0)
    mask = x > 2
    y = x[mask]
    x[:], mask[:] = 0, False
    same, earlier = y.astype(float, copy=False), y * 1
    y += 1
    column = y[:, None]
    y[0] = 9
    assert same is y
    assert (earlier.tolist(), column.tolist()) == ([3, 4, 5], [[9], [5], [6]])
    assert pickle.loads(pickle.dumps(y[y > 5])).tolist() == [9, 6]


@pytest.mark.filterwarnings("ignore:arithmetic under errstate")
def test_an_element_that_is_left_out_raises_no_floating_point_error():
    x = np.arange(3.0)
    with np.errstate(divide="raise"):
        assert (1 / x[x > 0]).tolist() == [1, 0.5]


def test_transforms_take_a_selection_as_any_other_tensor():
    x = pw.arange(5.0)
    y, z = x[x > 2], x[x < 2]
    add = pw.jit(lambda a: a + y)
    for turn in range(4):
        assert add(x[x < 2]).tolist() == [3 + turn, 5 + turn]
        y += 1
    assert pw.vmap(lambda a: a * z)(x[x > 2]).tolist() == [[0, 3], [0, 4]]
    w = pw.tensor(2.0, requires_grad=True)
    (x[x > 2] * w).sum().backward()
    assert w.grad.item() == 7


def test_control_flow_takes_a_selection_and_vmap_returns_one():
    x = pw.arange(5.0)
    mask = x > 2
    assert pw.cond(x[1] > 0, lambda a: a + 1, lambda a: a, x[mask]).tolist() == [4, 5]
    assert pw.scan(lambda total, a: (total + a, a), pw.zeros(()), x[x > 2])[0].item() == 7
    assert pw.while_loop(lambda a: a.sum() < 20, lambda a: a * 2, x[x > 2]).tolist() == [12, 16]
    assert pw.vmap(lambda row: row[mask])(pw.stack([x, -x])).tolist() == [[3, 4], [-3, -4]]


@pytest.mark.filterwarnings("ignore:astype has no GPU version")
@pytest.mark.parametrize("dtype", [str, object, "timedelta64[s]"])
def test_a_conversion_on_the_host_has_only_the_selected_elements(dtype):
    x = np.arange(5) * 1
    assert x[x > 2].astype(dtype).tolist() == numpy.arange(3, 5).astype(dtype).tolist()


def test_another_spelling_beside_a_selection_gives_its_usual_class():
    x = pw.arange(5.0)
    for other in np.array(2.0), torch.tensor(2.0), torch.tensor(2.0, requires_grad=True):
        assert repr(x[x > 2] * other) == repr(x[3:] * other)
        assert repr(other - x[x > 2]) == repr(other - x[3:])


def test_a_mask_that_fails_raises_only_for_its_own_selection():
    x = pw.arange(5.0)
    spoiled = x[(pw.sqrt(x) * 9).astype(pw.int32)]
    selected = spoiled[spoiled > 0]
    assert pw.jit(lambda a: a + 1)(x).tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(IndexError, match="out of range"):
        selected.tolist()


@pytest.mark.skipif(sys.platform == "emscripten", reason="Pyodide has no threads")
def test_a_thread_leaves_the_selections_of_another_alone():
    x = pw.arange(5.0)
    selected = x[x > 2]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(pw.jit(lambda a: a + 1), x).result()
        assert masked.is_masked(selected)
        assert pool.submit(selected.tolist).result() == [3, 4]


def test_a_number_beside_a_selection_stays_an_argument_of_a_replay():
    @pw.jit
    def raise_low(x, by):
        x[x < 9] += by

    x = pw.tensor([0.0, 9.0])
    for by in 0.25, 0.5, 1.0, 1.5, 2.0, 2.5:
        raise_low(x, by)
    assert (x.tolist(), raise_low.replays > 0) == ([7.75, 9], True)


def test_few_selections_keep_their_arrays_alive():
    x = pw.arange(100.0)
    kept = [x[x < at] for at in range(3 * masked.MAX_LIVE)]
    assert sum(map(masked.is_masked, kept)) == masked.MAX_LIVE
    assert [*map(len, kept)] == [*range(len(kept))]


def test_a_mask_is_counted_once():
    x = pw.arange(1e5)
    mask = x > 5
    pw.eval(mask)
    before = pw.stats().readbacks
    assert len(x[mask]) == len((2 * x)[mask]) == 99994
    assert pw.stats().readbacks == before + 1
    assert len(x[:10][mask[:10]]) == 4
    mask[6] = False
    assert len(x[mask]) == 99993
