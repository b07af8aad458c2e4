"""The derivatives of loops and branches, against PyTorch's of the same Python loops."""

import numpy as np
import pytest
import torch
from support.compare import counting, resident, sample

import pyweb_tensor as pw
from pyweb_tensor import nn


class Eager:
    """The control flow of Python, with PyTorch's functions."""

    tanh, sin, sqrt = torch.tanh, torch.sin, torch.sqrt

    @staticmethod
    def scan(f, carry, xs, reverse=False):
        ys = []
        for x in [*xs][:: -1 if reverse else 1]:
            carry, y = f(carry, x)
            ys.append(y)
        return carry, torch.stack(ys[:: -1 if reverse else 1])

    @staticmethod
    def fori_loop(lower, upper, body, x):
        for i in range(lower, upper):
            x = body(i, x)
        return x

    @staticmethod
    def while_loop(goes_on, body, x):
        while goes_on(x):
            x = body(x)
        return x

    @staticmethod
    def cond(pred, if_true, if_false, *operands):
        return (if_true if pred else if_false)(*operands)


def recurrent(xp, h, xs, w):
    h, ys = xp.scan(lambda h, x: (xp.tanh(h @ w + x), h * x), h, xs)
    return h.sum() + (ys**2).sum()


def backwards_with_swaps(xp, h, xs, w):
    def f(carry, x):
        a, b, unused = carry
        new = xp.sin(a @ w) * x
        return (b, new, xp.sqrt(unused * 0)), new

    return xp.scan(f, (h, h.detach() * 0 + 1, h), xs, reverse=True)[1].sum()


def indexed(xp, h, xs, w):
    return xp.fori_loop(1, 4, lambda i, h: xp.sin(h) * xs[i] + w[i - 1] * h.detach(), h).sum()


def nested(xp, h, xs, w):
    def f(h, x):
        h = xp.fori_loop(0, 2, lambda _, h: xp.tanh(h @ w + x), h)
        return xp.cond(x.sum() > 0, lambda h: h * x, lambda h: xp.sin(h @ w), h), h.sum()

    h, sums = xp.scan(f, h, xs)
    return h.sum() * sums.sum()


def branching(xp, h, xs, w):
    safe = xp.cond(h.sum() > 100, lambda: xp.sqrt(-(w**2)).sum() * h, lambda: h**3)
    return (safe * xp.cond(xs[0, 0] < 100, lambda x: (x @ w) ** 2, lambda x: x, xs)).sum()


def until_small(xp, h, xs, w):
    def body(state):
        return state[0] / 2, xp.tanh(state[1] @ w + xs[0] * state[0])

    return xp.while_loop(lambda state: state[0] > 0.1, body, (h[0] * 0 + 1, h))[1].sum()


PROGRAMS = [recurrent, backwards_with_swaps, indexed, nested, branching]
ARRAYS = sample(3), sample((4, 3), seed=1), sample((3, 3), seed=2) / 2
DIRECTIONS = tuple(sample(array.shape, seed=7) for array in ARRAYS)


def theirs(arrays=ARRAYS):
    return tuple(torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays)


def ours(arrays=ARRAYS):
    return tuple(map(pw.tensor, arrays))


def close(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a.detach().numpy(), b.detach().numpy(), rtol=2e-4, atol=2e-5)


def their_gradient(program, inputs):
    return torch.autograd.grad(program(Eager, *inputs), inputs, create_graph=True)


def along(grads, directions):
    return sum((g * d).sum() for g, d in zip(grads, directions, strict=True))


@pytest.mark.parametrize("program", PROGRAMS)
def test_gradients(program):
    inputs = [x.requires_grad_() for x in ours()]
    program(pw, *inputs).backward()
    close([x.grad for x in inputs], their_gradient(program, theirs()))


@pytest.mark.parametrize("program", [*PROGRAMS, until_small])
def test_tangents(program):
    _, tangent = pw.jvp(lambda *xs: program(pw, *xs), ours(), ours(DIRECTIONS))
    close([tangent], [along(their_gradient(program, theirs()), theirs(DIRECTIONS))])


@pytest.mark.parametrize("program", [recurrent, indexed, nested, branching])
def test_second_derivatives_in_each_order_of_modes(program):
    inputs = theirs()
    slope = along(their_gradient(program, inputs), theirs(DIRECTIONS))
    expected = torch.autograd.grad(slope, inputs)

    def f(xs):
        return program(pw, *xs)

    directions = ours(DIRECTIONS)
    close(pw.grad(lambda xs: along(pw.grad(f)(xs), directions))(ours()), expected)
    close(pw.jvp(pw.grad(f), (ours(),), (directions,))[1], expected)
    close(pw.grad(lambda xs: pw.jvp(f, (xs,), (directions,))[1])(ours()), expected)


def test_a_third_derivative():
    def power(x):
        return pw.fori_loop(0, 5, lambda _, y: y * x, 1.0)

    assert pw.grad(pw.grad(pw.grad(power)))(pw.tensor(2.0)).item() == 5 * 4 * 3 * 2**2


@pytest.mark.parametrize("program", [recurrent, nested, branching])
def test_with_vmap_checkpoint_and_jit(program):
    h, _, w = ours()
    batch = sample((3, 4, 3), seed=3)
    expected = [their_gradient(program, theirs((ARRAYS[0], xs, ARRAYS[2])))[2] for xs in batch]

    def f(w, xs):
        return program(pw, h, xs, w)

    close(pw.vmap(pw.grad(f), (None, 0))(w, batch), expected)
    close([pw.grad(lambda w: pw.vmap(f, (None, 0))(w, batch).sum())(w)], [sum(expected)])
    replayed = pw.jit(pw.grad(pw.checkpoint(f)))
    close([replayed(w, xs) for xs in batch], expected)


def test_a_checkpointed_body_with_a_module_and_dropout():
    layer = nn.Linear(4, 4, bias=False)
    nn.init.eye_(layer.weight)
    start = pw.ones(4).requires_grad_()
    block = pw.checkpoint(lambda h: nn.functional.dropout(layer(h), 0.3))
    pw.random.seed(3)
    last, rows = pw.scan(lambda h, _: (block(h),) * 2, start, length=3)
    last.sum().backward()
    np.testing.assert_allclose(start.grad.numpy(), last.detach().numpy(), rtol=1e-6)
    assert layer.weight.grad.any() and len({tuple(row) for row in (rows > 0).tolist()}) > 1


def test_a_gradient_inside_a_body():
    slope = pw.grad(lambda x: ((x - 3) ** 2).sum())
    found = pw.fori_loop(0, 4, lambda _, x: x - 0.25 * slope(x), pw.zeros(2))
    assert found.tolist() == [3 - 3 / 16] * 2 and not found.requires_grad


def test_complex_gradients():
    def program(xp, z):
        return abs(xp.fori_loop(0, 3, lambda _, y: y * z + 1j, z)).sum()

    z, theirs = pw.tensor(sample(2, "complex64")), torch.tensor(sample(2, "complex64"))
    expected = torch.autograd.grad(program(Eager, theirs.requires_grad_()), theirs)
    close([pw.grad(lambda z: program(pw, z))(z)], expected)


def test_no_gradient_flows_back_through_while_loop():
    with pytest.raises(pw.GradientError, match=r"while_loop.*use pw\.scan"):
        pw.grad(lambda h: until_small(pw, h, *ours()[1:]))(ours()[0])


def test_a_checkpointed_body_keeps_only_its_carries():
    w, start = pw.tensor(sample((8, 64)) / 8, requires_grad=True), resident(sample((32, 8)))
    body = pw.checkpoint(lambda _, h: pw.tanh(pw.tanh(h @ w) @ w.T))
    with counting() as change:
        pw.eval(last := pw.fori_loop(0, 50, body, start))
    assert last.requires_grad and change.live_bytes < 60 * start.nbytes


def test_a_linear_loop_saves_nothing_for_its_gradient():
    start, peaks = resident(sample(1024)), []
    for turns in (4, 100):
        pw.reset_peak_bytes()
        with counting() as change:
            loss = lambda u: pw.fori_loop(0, turns, lambda _, u: u[::-1] * -1, u).sum()  # noqa: B023, E731
            assert pw.grad(loss)(start).tolist() == [1] * 1024
        peaks.append(change.peak_bytes)
    assert peaks[0] == peaks[1]


def test_gradients_flow_through_a_slice_at_the_index():
    def total(x):
        return pw.fori_loop(0, 3, lambda i, s: s + x[i : i + 2].prod(), 0.0)

    assert pw.grad(total)(pw.tensor([1.0, 2.0, 3.0, 4.0])).tolist() == [2, 4, 6, 3]


@pytest.mark.parametrize("is_computed", [False, True])
def test_the_index_keeps_its_digits_beside_64_bit_floats(is_computed):
    import pyweb_tensor.numpy as pnp

    weights, last = pnp.ones(5), pw.ones(5, "int32").sum().astype("int32") if is_computed else 5
    for body, first in [
        (lambda i, s: s + weights[i] * (i / 3), 0.0),
        (lambda i, s: s + i / 3, pnp.zeros(())),
        (lambda i, s: s + i / 3, pw.zeros((), "float64")),
    ]:
        assert pw.fori_loop(0, last, body, first).item() == pytest.approx(10 / 3, abs=1e-12)
