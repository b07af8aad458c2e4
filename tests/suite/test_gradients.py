"""Autograd's state, errors and costs. tests/training checks the rules."""

import copy
import gc
import pickle

import numpy as np
import pytest
from support.compare import assert_same, counting, resident, sample, small_ints

import pyweb_tensor as pw
from pyweb_tensor._src.autograd.tape import TapeNode
from pyweb_tensor._src.graph.functions.elementwise import bitcast
from pyweb_tensor._src.tensor.handle import node_of


def leaf(values):
    return pw.tensor(values, requires_grad=True)


def test_gradients_add_up_in_leaves():
    x = leaf([1.0, 2.0, 3.0])
    (x * x).sum().backward()
    x[[0, 0, 2]].backward(pw.tensor([1.0, 2.0, 4.0]))
    assert_same(x.grad, [5.0, 4.0, 10.0])


def test_higher_orders_and_trees():
    assert float(pw.grad(pw.grad(pw.grad(lambda x: x * x * x * x)))(2.0)) == 48
    value, found = pw.value_and_grad(lambda p: p["a"] * p["b"][0])({"a": 2.0, "b": [3.0, 4.0]})
    assert [float(x) for x in (value, found["a"], *found["b"])] == [6, 3, 2, 0]


def test_a_custom_gradient_replaces_that_of_the_body():
    rounded = pw.custom_gradient(lambda g, result, x: g * 3)(lambda x: pw.tensor(x.numpy().round()))
    assert_same(pw.grad(lambda x: rounded(x).sum())(pw.tensor([0.2, 1.7])), [3.0, 3.0])


def test_the_last_write_to_a_position_gets_its_gradient():
    x, values = leaf([1.0, 2.0, 3.0]), leaf([4.0, 5.0, 6.0])
    y = x * 2
    y[[2, 0, 2]] = values
    y.backward(pw.tensor([1.0, 10.0, 100.0]))
    assert_same(x.grad, [0.0, 20.0, 0.0])
    assert_same(values.grad, [0.0, 1.0, 100.0])


def test_a_gradient_returns_to_its_own_device():
    x = leaf([1.0, 2.0])
    (x.to_device("cpu") ** 2).sum().backward()
    assert x.grad.device == x.device
    assert_same(x.grad, [2.0, 4.0])


def test_the_gradient_of_a_chain_is_one_kernel():
    x = resident(sample((40, 64)))
    with counting() as work:
        found = pw.grad(lambda x: (pw.clip(x * x + x, 0, 2) * 0.5).tanh().sum())(x).numpy()
    assert work.dispatches <= 1
    x = x.numpy()
    inner = x * x + x
    expected = (2 * x + 1) * 0.5 / np.cosh(inner * 0.5) ** 2 * (inner >= 0) * (inner <= 2)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("product", [pw.matmul, lambda a, b: pw.einsum("ik,kj", a, b)])
def test_the_gradient_of_a_product_is_two_more(product):
    a, b, g = (small_ints((96, 96), seed) for seed in range(3))
    x, y, seed = resident(a).requires_grad_(), resident(b).requires_grad_(), resident(g)
    pw.eval(x, y)
    pw.reset_peak_bytes()
    with counting() as work:
        product(x, y).backward(seed)
        pw.eval(x.grad, y.grad)
    assert work.dispatches <= 3
    assert work.peak_bytes <= 6 * a.nbytes
    assert_same(x.grad, g @ b.T)
    assert_same(y.grad, a.T @ g)


@pytest.mark.slow
def test_backward_frees_the_activations():
    x, w = resident(sample((1024, 16))), leaf(sample((16, 16)))
    pw.eval(w)
    before, y = pw.stats().live_bytes, x
    for _ in range(8):
        y = (y @ w).tanh()
    loss = y.sum()
    del y
    pw.eval(loss)
    assert pw.stats().live_bytes - before >= 8 * x.nbytes
    loss.backward()
    pw.eval(w.grad)
    assert pw.stats().live_bytes - before < x.nbytes


def test_a_long_tape_is_freed_without_recursion():
    def entries():
        return sum(issubclass(type(item), TapeNode) for item in gc.get_objects())

    gc.collect()
    before = entries()
    x = y = pw.tensor(1.0, device="cpu", requires_grad=True)
    for _ in range(20_000):
        y = y * x
    assert entries() > before + 20_000
    del y
    assert entries() == before + 1


def test_a_second_backward_needs_the_graph_retained():
    x = leaf(2.0)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    assert float(x.grad) == 8
    with pytest.raises(pw.GradientError, match="retain_graph"):
        y.backward()


def test_backward_needs_one_tracked_real_number():
    with pytest.raises(pw.ShapeError, match=r"\(2,\)"):
        (leaf([1.0, 2.0]) * 2).backward()
    with pytest.raises(pw.DTypeError, match="complex64"):
        (leaf(1j) * 2).backward()
    with pytest.raises(pw.GradientError, match="requires_grad"):
        pw.ones(()).backward()


@pytest.mark.parametrize("view", [lambda z: z, lambda z: z[::-1], lambda z: z.real[1:]])
def test_a_leaf_is_written_only_without_tracking(view):
    z = leaf([1 + 1j, 2 + 2j])
    with pytest.raises(pw.GradientError, match="no_grad"):
        view(z)[0] = 5
    expected = z.numpy()
    assert view(z).requires_grad
    with pw.no_grad():
        view(z)[0] = view(expected)[0] = 5
    view(z).detach()[0] += 1
    view(expected)[0] += 1
    assert z.is_leaf
    (z * z.detach().conj()).real.sum().backward()
    assert_same(z.grad, expected)


def test_jit_sees_through_parts_and_broadcasts():
    z = pw.tensor([1 + 2j, 3 + 4j])
    imag, wide = z.imag, pw.broadcast_to(z, (2, 2))

    @pw.jit
    def step(x):
        imag[...] += x.sum(0)
        return wide.sum()

    assert [complex(step(pw.broadcast_to(z.real * 1, (2, 2)))) for _ in "ab"] == [8 + 28j, 8 + 44j]
    double = pw.jit(lambda x: x.__imul__(2).sum())
    assert [float(double(z.real)) for _ in "ab"] == [8, 16]
    assert_same(z, [4 + 6j, 12 + 16j])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_clone_of_a_leaf_is_a_leaf(clone):
    x = leaf([1.0, 2.0])
    twin = clone(x)
    (twin * twin).sum().backward()
    assert x.grad is None
    assert_same(twin.grad, [2.0, 4.0])


@pytest.mark.parametrize("read", [float, complex, np.asarray, pw.Tensor.item, pw.Tensor.tolist])
def test_values_are_read_outside_grad_but_not_inside(read):
    assert read(leaf(2.0) * 2) == 4
    assert float(pw.grad(lambda x: x * abs(read(x.detach())) if x > 0 else x)(2.0)) == 2
    with pytest.raises(pw.GradientError, match="detach"):
        pw.grad(lambda x: x * read(x))(2.0)


@pytest.mark.parametrize(
    "use",
    [
        lambda x: pw.subtract.reduceat(x, [0]),
        lambda x: pw.linalg.eigvals(pw.diag(x)),
        lambda x: pw.quantile(pw.ones(3), x),
        lambda x: pw.histogram(pw.ones(3), x),
        lambda x: bitcast(node_of(x), pw.int32),
        lambda x: pw.arange(x[0], 3),
        lambda x: pw.random.gamma(x).sum().backward(),
        lambda x: pw.linalg.qr(x[:, None], "complete")[0].sum().backward() or x.grad.numpy(),
    ],
)
def test_a_gradient_is_never_lost_silently(use):
    with pytest.raises(pw.GradientError):
        use(leaf([0.25, 0.5]))


@pytest.mark.parametrize(
    "use",
    [
        lambda v: pw.stack([v, v]),
        lambda v: v.flatten(),
        lambda v: v.cumsum(0),
        lambda v: pw.pad(v, 1),
        lambda v: pw.pad(v, 1, "edge"),
        lambda v: pw.roll(v, 1, 0),
        lambda v: pw.take(v, [0], 0),
        lambda v: pw.take_along_axis(v, pw.zeros(v.shape, pw.int32), 0),
    ],
)
def test_no_gradient_passes_through_a_view_that_is_cut_off(use):
    w = pw.ones((2, 2)).requires_grad_()
    with pw.no_grad():
        made_untracked = w[1], w.T, w.reshape(4)
    for view in (w.detach()[1], w.detach().T, *made_untracked):
        w.grad = None
        (use(view).sum() + w.sum()).backward()
        assert w.grad.tolist() == [[1, 1], [1, 1]]
