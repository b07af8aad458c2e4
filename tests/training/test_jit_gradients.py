"""Gradients that flow out of a jitted function are those of the plain one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyweb_tensor as pw
from pyweb_tensor import nn, optim, torch

ROWS = np.sin(np.arange(48, dtype=np.float32)).reshape(12, 4)


def same_as_plain(run):
    """`run(transform)` gives a list of tensors or None."""
    for ours, plain in zip(run(pw.jit), run(lambda f: f), strict=True):
        assert (ours is None) == (plain is None)
        if plain is not None:
            assert_allclose(ours.numpy(), plain.numpy(), 2e-4, 2e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.GELU(), nn.Dropout(0.3)),
        lambda: nn.TransformerEncoderLayer(4, 2, 8),
        lambda: nn.GRU(4, 4),
    ],
    ids=["mlp", "transformer", "gru"],
)
def test_training_with_a_jitted_model(make):
    def run(transform):
        pw.random.seed(0)
        before, model = nn.Linear(4, 4), transform(make())
        optimizer = optim.SGD([*before.parameters(), *model.parameters()], 0.1)
        for n in range(5):
            optimizer.zero_grad()
            outputs = [model(before(pw.tensor(ROWS[at : at + 4]))) for at in (n, n + 3)]
            sum((y[0] if isinstance(y, tuple) else y).sin().mean() for y in outputs).backward()
            optimizer.step()
        assert transform is not pw.jit or model._jitted.replays == 9
        return [*before.parameters(), *model.state_dict().values()]

    same_as_plain(run)


def test_the_backward_pass_is_one_replay(monkeypatch):
    model = pw.jit(nn.Sequential(*[nn.Sequential(nn.Linear(4, 4), nn.Tanh()) for _ in range(6)]))
    for _ in range(3):
        model(pw.tensor(ROWS)).sum().backward()
    for module in ("_src.transforms.tracing.gradients", "_src.graph.graphs.Graph.apply"):
        monkeypatch.setattr(f"pyweb_tensor.{module}", None)
    model.zero_grad()
    model(pw.tensor(ROWS)).sum().backward()
    assert all(abs(w.grad).sum().item() > 0 for w in model.parameters())


def test_numbers_and_offsets_are_those_of_each_call():
    def run(transform):
        w = pw.tensor(ROWS, requires_grad=True)
        f = transform(lambda i, k: (w[i : i + 2, 1:] * k).exp() * w.ravel()[i] + abs(w[i, 0]) ** k)
        results, found = [f(i, 1 + i / 4) for i in range(8)], []
        for y in results:
            w.grad = None
            y.sum().backward()
            found.append(w.grad)
        return found

    same_as_plain(run)


def test_a_result_that_is_not_used_gives_no_gradient():
    def run(transform):
        a, b, found = pw.ones(2).requires_grad_(), pw.zeros(2).requires_grad_(), []
        f = transform(lambda: (a * a, a * b.sqrt(), a.detach() * 2))
        for used in (0, 0, 0, 1, 0):
            a.grad = b.grad = None
            results = f()
            results[used].sum().backward()
            assert not results[2].requires_grad
            found += [a.grad, b.grad]
        return found

    same_as_plain(run)


def test_a_gradient_flows_through_a_write_and_through_kept_state():
    def run(transform):
        w, state = pw.full(2, 0.5).requires_grad_(), {"h": pw.ones(2)}

        def step(total):
            state["h"] = (state["h"] * w).tanh()
            total += state["h"]

        step, total = transform(step), pw.zeros(2)
        for _ in range(8):
            step(total)
        total.sum().backward()
        return [total, w.grad]

    same_as_plain(run)


def curved(x, k):
    return (x**3 * k * x.detach()).sum() + x[k:].sin().sum()


@pytest.mark.parametrize(
    "outer",
    [
        pw.grad,
        lambda f: pw.grad(lambda x: (pw.grad(f)(x) ** 2).sum()),
        lambda f: lambda x: pw.jvp(f, (x,), (x + 1,))[1],
        lambda f: lambda x: pw.jvp(pw.grad(f), (x,), (x + 1,))[1],
        lambda f: lambda x: pw.vmap(pw.vjp(f, x)[1])(x)[0],
        pw.hessian,
    ],
    ids=["grad", "second", "jvp", "jvp of grad", "batched vjp", "hessian"],
)
def test_transforms_of_a_jitted_function(outer):
    def run(transform):
        f = transform(curved)
        return [outer(lambda x, n=n: f(x, n // 4 + 1))(pw.tensor(ROWS[n])) for n in range(6)]

    same_as_plain(run)


def test_a_penalty_on_the_gradient_of_a_jitted_model():
    def run(transform):
        torch.manual_seed(0)
        layers = torch.nn.Linear(4, 4), torch.nn.Tanh(), torch.nn.Dropout(0.3)
        model = transform(torch.nn.Sequential(*layers))
        for n in range(4):
            x = torch.tensor(ROWS[n : n + 3], requires_grad=True)
            [slope] = torch.autograd.grad(model(x).sum(), x, create_graph=True)
            (slope**2).sum().backward()
        return [w.grad for w in model.parameters()]

    same_as_plain(run)


def test_a_backward_pass_inside_can_go_on_outside():
    w, f = pw.ones(2).requires_grad_(), pw.jit(lambda y: (y * y).sum().backward())
    with pytest.warns(RuntimeWarning, match="computed before the call"):
        for n in range(4):
            w.grad = None
            f(w * n)
            assert w.grad.tolist() == [2 * n * n] * 2


def test_a_gradient_in_python_is_not_frozen():
    strength = [1.0]
    reverse = pw.jit(pw.custom_gradient(lambda g, *_: -g * strength[0])(lambda x: x * 1))
    with pytest.warns(RuntimeWarning, match="written in Python"):
        for strength[0] in (1.0, 1.0, 1.0, 2.0):
            assert pw.grad(reverse)(3.0).item() == -strength[0]
