"""`pyweb_tensor.numpy`: its names, its arrays, and how it lives beside `pw` and NumPy."""

import copy
import importlib
import json
import math
import numbers
import pickle
import sys
import threading

import numpy
import pytest
from support.calls import python_calls
from support.compare import assert_equal, counting

import pyweb_tensor as pw
import pyweb_tensor.numpy as np

pytestmark = pytest.mark.filterwarnings("ignore:.*has no GPU version")


def assert_array(found, wanted, rtol=0.0):
    assert type(found) is np.ndarray
    assert_equal(found, wanted, rtol)


@pytest.mark.parametrize("path", ["", ".fft", ".lib", ".lib.stride_tricks", ".linalg", ".random"])
def test_a_module_has_numpys_names_and_only_those(path):
    ours, theirs = {}, {}
    exec(f"from pyweb_tensor.numpy{path} import *", ours)
    exec(f"from numpy{path} import *", theirs)
    assert ours.keys() == theirs.keys()
    module, numpys = (importlib.import_module(f"{x}numpy{path}") for x in ("pyweb_tensor.", ""))
    assert {name for name in vars(module) if name[0].isalpha()} <= {*dir(numpys)}
    assert not hasattr(module, "relu")


def test_what_the_library_lacks_is_numpys_own():
    import pyweb_tensor.numpy.polynomial.chebyshev as chebyshev
    from pyweb_tensor.numpy.testing import assert_allclose

    assert chebyshev is numpy.polynomial.chebyshev
    assert assert_allclose is numpy.testing.assert_allclose
    for name in ("generic", "finfo", "float64", "ma", "__version__"):
        assert getattr(np, name) is getattr(numpy, name)
    assert np.abs is np.absolute and isinstance(np.abs, np.ufunc) and np.add.identity == 0
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("pyweb_tensor.numpy.nothing")


def test_arrays_and_scalars_pass_for_numpys():
    a = np.arange(4)
    assert (a / 2).dtype is numpy.dtype("float64")
    assert isinstance(a, np.ndarray) and isinstance(numpy.ones(2), np.ndarray)
    assert isinstance(np.array(1), np.ndarray) and not isinstance(a.sum(), np.ndarray)
    assert isinstance(a.mean(), float) and isinstance(a.mean(), np.floating)
    assert isinstance(a[1], numbers.Integral) and not isinstance(a[1], float)
    assert (a / 2)[2].is_integer() and math.trunc(a.mean()) == 1


def test_a_subclass_of_ndarray_is_one_of_numpys():
    class Tagged(np.ndarray):
        def __array_finalize__(self, parent):
            self.tag = getattr(parent, "tag", "new")

    assert numpy.ones(3).view(Tagged)[1:].tag == "new"


@pytest.mark.parametrize(
    "make",
    [
        lambda xp: xp.arange(6).reshape(2, 3) / 4,
        lambda xp: xp.ones(2, "float32"),
        lambda xp: xp.zeros((0, 3)),
        lambda xp: xp.array(2.0),
        lambda xp: xp.ones(2).sum(),
        lambda xp: xp.ones(2).any(),
        lambda xp: xp.arange(5000.0),
        lambda xp: xp.arange(5000, dtype="int16").reshape(50, 100),
        lambda xp: xp.arange(10**6, 10**6 + 2000, dtype="uint32"),
    ],
)
def test_printing(make):
    found, wanted = make(np), make(numpy)
    assert (repr(found), str(found), f"{found}") == (repr(wanted), str(wanted), f"{wanted}")


def test_numpys_rules_hold_wherever_one_of_its_arrays_takes_part():
    a, t = np.arange(1, 4, dtype="int32"), pw.arange(1, 4)
    for found in (t / a, a / t, pw.divide(t, a), numpy.divide(a, t), np.divide(t, t)):
        assert_array(found, numpy.ones(3))
    assert_array(pw.concatenate([t, a]) / 1, numpy.tile([1.0, 2, 3], 2))
    assert_array(pw.linalg.inv(np.eye(2, dtype="int8")), numpy.eye(2))
    assert type(np.asarray(t)) is np.ndarray
    assert type(t) is type(t / t) is pw.Tensor and (t / t).dtype is pw.float32


def test_a_view_of_a_tensor_shares_its_elements():
    t = pw.zeros(2)
    np.asarray(t)[0] = 1
    assert t.tolist() == [1, 0]


@pytest.mark.parametrize(
    "call",
    [
        lambda f: np.apply_along_axis(f, 0, np.ones((1, 1))),
        lambda f: numpy.apply_along_axis(f, 0, np.ones((1, 1))),
        lambda f: pw.apply_along_axis(f, 0, np.ones((1, 1))),
        lambda f: np.fromfunction(f, (1,)),
        lambda f: np.piecewise(np.ones(1), [[True]], [f]),
        lambda f: np.vectorize(f, [float])(np.ones(1)),
        lambda f: np.apply_over_axes(lambda x, _: f(x), np.ones(1), 0),
        lambda f: np.fromiter(map(f, np.ones(1)), float),
    ],
)
def test_a_callback_runs_under_the_rules_of_pw(call):
    seen = []

    def callback(x):
        seen.append((pw.ones(1).dtype, repr(numpy.asarray(x / 3).dtype), type(x) is pw.Tensor))
        return x

    call(callback)
    assert seen == [(pw.float32, "dtype('float64')", False)]


@pytest.mark.skipif(sys.platform == "emscripten", reason="Pyodide has no threads")
def test_an_error_or_another_thread_does_not_meet_the_spelling():
    seen = []

    class Slow:
        def __index__(self):
            thread = threading.Thread(target=lambda: seen.append(pw.zeros(1).dtype))
            thread.start()
            thread.join()
            return -2

    with pytest.raises(ValueError):
        np.zeros(Slow())
    assert {*seen, pw.zeros(1).dtype} == {pw.float32}


@pytest.mark.parametrize(
    "view",
    [
        np.asarray,
        np.ravel,
        np.transpose,
        np.atleast_2d,
        lambda x: np.array(x, copy=False),
        lambda x: np.asarray(a=x, dtype=float),
        lambda x: np.atleast_1d([1], x)[1],
        lambda x: np.split(x, 1)[0],
        lambda x: np.lib.stride_tricks.as_strided(x),
        lambda x: np.frombuffer(x.data),
    ],
)
def test_a_write_to_a_view_of_numpys_array_reaches_it(view):
    held = numpy.zeros((2, 2))
    view(held)[...] = 1
    assert held.all()


def test_as_strided_stays_within_the_array():
    with pytest.raises(pw.ShapeError, match="does not fall on the elements"):
        np.lib.stride_tricks.as_strided(np.ones(4), (3, 3), (8, 8))


@pytest.mark.parametrize("take", [np.diag, np.diagonal, np.ndarray.diagonal])
def test_a_diagonal_is_read_only(take):
    with pytest.raises(ValueError, match="read-only"):
        take(np.eye(2))[0] = 2
    np.diag(np.ones(2))[0] = 2


def test_a_copy_of_numpys_array_goes_to_the_device():
    held = numpy.ones(2)
    for found in (np.array(held), np.asarray(held, "float32"), np.sqrt(held), np.copy(held)):
        assert type(found) is np.ndarray


@pytest.mark.parametrize(
    "draw",
    [
        lambda xp: xp.random.default_rng(1).standard_normal(3, "float32"),
        lambda xp: xp.random.default_rng(1).choice(xp.arange(9.0), 4, replace=False),
        lambda xp: xp.random.default_rng(1).spawn(2)[1].integers(0, 9, 4),
        lambda xp: xp.random.default_rng(1).multivariate_normal(xp.zeros(2), xp.eye(2), 2),
        lambda xp: xp.random.Generator(xp.random.Philox(2)).permutation(5),
        lambda xp: xp.random.RandomState(1).choice(9, 3, replace=False),
        lambda xp: xp.random.randn(2, 2),
        lambda xp: xp.random.normal(xp.arange(3), 2),
        lambda xp: xp.random.shuffle(a := xp.arange(12).reshape(6, 2)) or a,
        lambda xp: xp.random.default_rng(1).shuffle((a := xp.arange(9))[2:]) or a,
        lambda xp: xp.random.shuffle(a := [xp.ones(1) * at for at in range(5)]) or xp.hstack(a),
        lambda xp: (xp.random.default_rng(1).random(out=(a := xp.zeros(3))), a)[1],
    ],
)
def test_a_seed_gives_numpys_numbers(draw):
    np.random.seed(3)
    found = draw(np)
    numpy.random.seed(3)
    wanted = draw(numpy)
    assert_array(found, wanted.astype("int64") if wanted.dtype == int else wanted)


def test_no_transform_repeats_a_draw():
    noisy = pw.jit(lambda x: x + np.random.default_rng().random())
    with pytest.warns(RuntimeWarning, match="without jit"):
        assert len({noisy(np.zeros(())).item() for _ in range(4)}) == 4
    with pytest.raises(pw.JitError, match="rand draws on the host"):
        pw.vmap(lambda x: x + np.random.rand())(np.ones(2))


@pytest.mark.parametrize("twin", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_and_pickles(twin):
    assert_array(twin(np.arange(3)), numpy.arange(3, dtype="int64"))
    assert repr(twin(np.ones(2).sum())) == "np.float64(2.0)"
    for function in (np.sum, np.sin, np.roots, np.cov, np.linalg.svd, np.random.rand):
        assert twin(function) is function
    for generator in (np.random.default_rng(0), np.random.RandomState(0)):
        generator.normal()
        assert_array(twin(generator).normal(size=2), generator.normal(size=2).numpy())


def ramp(x, slope):
    return 0 if x < 0 else math.sqrt(x) * slope


@pytest.mark.parametrize("start", [-3.0, 3.0])  # NumPy takes the dtype from the first result.
def test_vectorize_compiles_for_a_large_array(start):
    x = numpy.linspace(start, 900, 10_000)
    with counting() as change:
        found = np.vectorize(ramp)(np.array(x), 0.1)
    assert change.host_fallbacks == 0
    dtype = "int64" if start < 0 else "float64"
    assert_array(found, numpy.vectorize(ramp)(x, 0.1).astype(dtype), rtol=1e-13)


def test_vectorize_leaves_the_rest_to_numpy():
    x = np.arange(10_000)
    assert np.vectorize(lambda n: len(str(n)))(x)[-1] == 4
    assert np.vectorize(lambda n: (n + 2) ** 9 % 7, [int])(x)[-1] == 10_001**9 % 7
    with pytest.raises(OverflowError):
        np.vectorize(lambda n: n, [np.uint8])(x)
    with pytest.raises(ZeroDivisionError):
        np.vectorize(lambda n: 1 / (n - 5.0))(x)


def test_float32_is_factored_in_float64():
    hilbert = (1 / (numpy.arange(5) + numpy.arange(1, 6)[:, None])).astype("float32")
    assert_array(np.linalg.inv(np.array(hilbert)), numpy.linalg.inv(hilbert), rtol=1e-6)


def test_loops_over_elements():
    def run(xp):
        a, total = xp.array([4.0, -1.0, 9.0, 2.0]), 0
        for i in range(len(a)):
            if a[i] > 0:
                total += math.sqrt(a[i])
            for j in range(i):
                if a[j] > a[i]:
                    a[i], a[j] = a[j], a[i]
        return total, a.tolist(), max(a), [0, 1, 2, 3][a.argmax()], f"{a[0]:.2f}"

    assert run(np) == run(numpy)


def test_a_loop_over_a_vector_gets_numpys_scalars_and_sees_writes():
    a = np.sqrt(np.arange(4) ** 2)
    assert json.dumps(list(a)) == "[0.0, 1.0, 2.0, 3.0]"
    for at, x in enumerate(a[:-1]):
        a[at + 1] += x
    assert a.tolist() == [0, 1, 3, 6]


def test_conditions_on_elements_read_the_array_once():
    a = np.sin(np.arange(50))
    with counting() as change:
        rises = [i for i in range(49) if a[i + 1] - a[i] > 0.5]
    assert rises == numpy.flatnonzero(numpy.diff(numpy.sin(numpy.arange(50))) > 0.5).tolist()
    assert change.readbacks == 1


def test_a_condition_raises_the_error_that_its_array_has():
    picked = np.arange(3)[np.arange(5) + np.ones(2, int).sum()]
    with pytest.raises(IndexError):
        bool(picked[0] > 0)


@pytest.mark.parametrize("op", [lambda x: x + x, lambda x: x[1:]])
def test_the_spelling_costs_an_operator_no_call(op, monkeypatch):
    monkeypatch.setattr("pyweb_tensor.numpy._arrays.traps", set())  # An earlier test may have some.
    a, t = np.ones(3, "float32"), pw.ones(3)
    op(a), op(t)
    assert python_calls(lambda: op(a)) <= python_calls(lambda: op(t))


def test_jit_and_grad():
    def loss(x, scale):
        assert x.dtype == np.float64
        return np.sum(np.sin(x) / np.arange(1, 4)) * scale + np.linalg.eigh(np.diag(x))[0][0]

    x = numpy.array([0.1, 0.2, 0.3])
    gradient = pw.jit(pw.grad(loss))
    for scale in (np.ones(2).sum(), np.ones(3).sum()):
        wanted = numpy.cos(x) / [1, 2, 3] * float(scale) + [1, 0, 0]
        assert_array(gradient(np.array(x), scale), wanted, rtol=1e-12)
    assert_array(pw.grad(lambda x, y: np.sum(y))(np.ones(2), np.ones(2)), numpy.zeros(2))


def test_vmap_and_an_optimizer():
    rows = pw.vmap(lambda row: np.sum(row) / np.arange(1, 3))(np.arange(4).reshape(2, 2))
    assert_array(rows, numpy.array([[1, 0.5], [5, 2.5]]))
    weight = np.ones(2).requires_grad_()
    (weight * weight).sum().backward()
    pw.optim.SGD([weight], lr=0.1).step()
    assert_array(weight.detach(), numpy.full(2, 0.8), rtol=1e-13)


def test_a_kernel_computes_in_double():
    @pw.kernel
    def tenth(out, x):
        i = pw.global_id(0)
        out[i] = np.sqrt(x[i] * 0.1)

    out = np.zeros(3)
    tenth(out, np.arange(3), grid=3)
    assert_array(out, numpy.sqrt(numpy.arange(3) * 0.1), rtol=1e-13)
