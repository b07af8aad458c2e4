"""Forward mode, Jacobians and `checkpoint`, against torch.func and against each other."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st
from support.compare import assert_equal, counting, resident, sample

import pyweb_tensor as pw
import pyweb_tensor.torch as dialect
from pyweb_tensor import nn
from pyweb_tensor.nn import functional as F

X, T = sample((3, 3)), sample((3, 3), seed=1)


def close(found, expected, rtol=2e-3, atol=2e-4):
    expected = expected.detach().resolve_conj() if isinstance(expected, torch.Tensor) else expected
    assert_equal(found, np.asarray(expected), rtol, atol)


def definite(xp, a):
    return a @ a.mT + xp.eye(3)


def overwritten(xp, x):
    y = x * x
    y[1:, 0] = x[0, :2].exp()
    return y


# Each takes `torch` or `pw`, and a 3 x 3 matrix.
FUNCTIONS = {
    "elementwise": lambda xp, x: xp.where(x > 0, xp.tan(x) * x, xp.exp(x) / (1 + x * x)),
    "reductions": lambda xp, x: x.sum(0) * xp.amax(x, 1) + x.prod() + x.cumsum(1),
    "products": lambda xp, x: x @ x.T @ xp.einsum("ij,jk->ik", x, x),
    "indexing": lambda xp, x: x[[0, 0, 2]] * xp.concatenate([x[1:], x[:1]]),
    "assignment": overwritten,
    "detach": lambda xp, x: x * x.detach(),
    "fft": lambda xp, x: abs(xp.fft.fft(x)) + xp.fft.irfft(xp.fft.rfft(x) * 1j, 3),
    "solve": lambda xp, x: xp.linalg.solve(definite(xp, x), x),
    "det": lambda xp, x: xp.linalg.det(x) + xp.linalg.slogdet(x)[1],
    "cholesky": lambda xp, x: xp.linalg.cholesky(definite(xp, x)),
    "qr": lambda xp, x: xp.linalg.qr(x)[0] ** 2,
    "eigh": lambda xp, x: xp.linalg.eigh(x + x.T)[1] ** 2 * xp.linalg.eigvalsh(x + x.T),
    "svd": lambda xp, x: xp.linalg.svd(x)[0] ** 2 * xp.linalg.svdvals(x),
    "layers": lambda xp, x: (f := xp.nn.functional).gelu(f.layer_norm(x, (3,), x[0])).softmax(1),
    "images": lambda xp, x: (f := xp.nn.functional).max_pool2d(
        f.conv2d(x[None, None], x[None, None], padding=2), 2
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_derivatives_are_pytorchs(name):
    def ours(x):
        return FUNCTIONS[name](pw, x)

    def theirs(x):
        return FUNCTIONS[name](torch, x)

    x = torch.tensor(X)
    jacobian = torch.autograd.functional.jacobian(theirs, x)
    value, tangent = pw.jvp(ours, (X,), (T,))
    close(value, theirs(x))
    close(tangent, torch.tensordot(jacobian, torch.tensor(T), 2))
    close(pw.jacfwd(ours)(X), jacobian)
    close(pw.jacrev(ours)(X), jacobian)
    second = torch.autograd.functional.hessian(lambda x: theirs(x).sin().sum(), x)
    close(
        pw.hessian(lambda x: ours(x).sin().sum())(X), second, 1e-2, 1e-3 * second.abs().max().item()
    )


def along_t(f):
    return lambda x: pw.jvp(f, (x,), (T.astype(np.float64),))[1]


def by_differences(f):
    return lambda x: (
        (f(x + 1e-3 * T.astype(np.float64)) - f(x - 1e-3 * T.astype(np.float64))) / 2e-3
    )


def gradient(f):
    return pw.grad(lambda x: f(x).sum())


def two_samples(f):
    return lambda x: pw.vmap(lambda y: f(y) * x)(pw.stack([x, x * 0.5])).sum(0)


# Each turns a function of a matrix into another, and comes with a plain way to do the same.
TRANSFORMS = [
    (along_t, by_differences),
    (gradient, gradient),
    (two_samples, lambda f: lambda x: (f(x) + f(x * 0.5)) * x),
    (pw.checkpoint, lambda f: f),
    (pw.jit, lambda f: f),
    (lambda f: lambda x: pw.jacfwd(f)(x).sum((0, 1)), gradient),
    (lambda f: lambda x: pw.jacrev(f)(x).sum((0, 1)), gradient),
    (lambda f: lambda x: pw.vjp(f, x)[1](pw.ones_like(x))[0], gradient),
]
STEPS = [
    lambda y, x: pw.sin(y) * x,
    lambda y, x: pw.tanh(y @ x * 0.3),
    lambda y, x: y.T[::-1] + x.mean(0),
    lambda y, x: (y * x).softmax(0),
    lambda y, x: y[[2, 0, 0]].cumsum(1) * 0.5,
    lambda y, x: F.layer_norm(y + x, (3,), eps=1.0),
    lambda y, x: y * pw.linalg.slogdet(x @ x.T + pw.eye(3, dtype=x.dtype))[1] * 0.3,
]


@pytest.mark.cpu_only  # It is in float64, for the differences.
@settings(max_examples=min(settings().max_examples, 200))
@given(
    st.lists(st.sampled_from(STEPS), min_size=1, max_size=3),
    st.lists(st.sampled_from(TRANSFORMS), min_size=2, max_size=3),
)
def test_transforms_compose_in_any_order(steps, transforms):
    def program(x):
        y = x
        for step in steps:
            y = step(y, x)
        return y

    found = expected = program
    for transform, plain in transforms:
        found, expected = transform(found), plain(expected)
    x = pw.tensor(X, pw.float64) * 0.5
    close(found(x), expected(x).numpy(), 2e-3, 2e-3)


def test_trees_aux_and_argnums():
    def function(tree, label, b):
        return {"y": tree["w"] @ b, "n": tree["s"] * 2}, label

    tree = {"w": X[:2], "s": 1.5, "none": None}
    for jacobian in (pw.jacfwd, pw.jacrev):
        found, aux = jacobian(function, (0, -1), has_aux=True)(tree, "label", T[0])
        assert aux == "label" and found["y"][0]["none"] is None
        close(found["y"][0]["w"], np.einsum("ik,j->ikj", np.eye(2, dtype=np.float32), T[0]))
        close(found["y"][1], X[:2])
        assert (found["n"][0]["s"].item(), found["n"][1].tolist()) == (2, [0, 0, 0])
    value, pull_back, aux = pw.vjp(lambda t, b: function(t, 7, b), tree, T[0], has_aux=True)
    for scale in (1, 2):
        by_tree, by_b = pull_back({"n": scale, "y": np.float32([scale, 0])})
        close(by_b, X[0] * scale)
        assert by_tree["s"].item() == 2 * scale
    assert aux == 7 and not (value["y"].requires_grad or by_b.requires_grad)


def test_complex_values_follow_jax():
    z, t = np.complex64([1 + 2j, -1j]), np.complex64([1j, 2 + 1j])
    close(pw.jvp(lambda z: z * z, (z,), (t,))[1], 2 * z * t)
    close(pw.jvp(lambda z: z.conj() * 1j, (z,), (t,))[1], t.conj() * np.complex64(1j))
    close(pw.vjp(lambda z: z * z, z)[1](t)[0], 2 * z * t)
    close(pw.jacrev(lambda z: (abs(z) ** 2).sum())(z), 2 * z.conj())
    for jacobian in (pw.jacfwd, pw.jacrev):
        close(jacobian(pw.sin, holomorphic=True)(z), np.diag(np.cos(z)))
    close(pw.hessian(lambda z: (z**3).sum(), holomorphic=True)(z), np.diag(6 * z))


def test_forward_mode_ignores_a_branch_that_is_not_taken():
    x, ones = np.float32([-1, 0, 4]), np.ones(3, np.float32)
    assert pw.jvp(lambda x: pw.where(x > 0, x.sqrt(), 0), (x,), (ones,))[1].tolist() == [0, 0, 0.25]
    assert pw.jvp(pw.sqrt, (x[1:],), (ones[1:],))[1].tolist() == [np.inf, 0.25]


def test_vectors_without_a_derivative_have_no_finite_tangent():
    _, (values, vectors) = pw.jvp(pw.linalg.eigh, (pw.eye(3),), (T + T.T,))
    assert pw.isfinite(values).all() and not pw.isfinite(vectors).all()
    _, q = pw.jvp(lambda a: pw.linalg.qr(a, "complete").Q, (X[:, :2],), (T[:, :2],))
    assert pw.isnan(q).tolist() == [[False, False, True]] * 3


def test_forward_mode_computes_no_backward_pass():
    w = resident(sample((8, 8)) / 3)

    def network(x):
        for _ in range(80):
            x = (x @ w).tanh()[::-1]
        return x

    x = resident(sample((8, 8)))
    with counting() as change:
        pw.eval(pw.jvp(network, (x,), (x,)))
    assert change.dispatches <= 2 * 80 + 10


def test_a_custom_gradient_holds_under_every_transform():
    tripled = pw.custom_gradient(lambda g, y, x: g * 3)(lambda x: x.round())
    expected = 3 * np.eye(3, dtype=np.float32)
    for function in (tripled, pw.vmap(tripled), pw.checkpoint(tripled)):
        close(pw.jacfwd(function)(X[0]), expected)
        close(pw.jacrev(function)(X[0]), expected)
    opaque = pw.custom_gradient(lambda g, y, x: g.detach() * x)(lambda x: x + 0)
    with pytest.raises(pw.GradientError, match="forward mode"):
        pw.jvp(opaque, (X,), (T,))


@pytest.mark.not_on_cpu
def test_another_device_under_every_transform():
    device = pw.tensor(X).device

    def function(x):
        return (x.to_device("cpu") ** 2).to_device(device) * x

    for wrapped in (function, pw.vmap(function), pw.checkpoint(function)):
        close(wrapped(pw.tensor(X[0])), X[0] ** 3)
        close(pw.jacfwd(wrapped)(X[0]), np.diag(3 * X[0] ** 2))
        close(pw.jacrev(wrapped)(X[0]), np.diag(3 * X[0] ** 2))


def test_a_dialects_tensors_stay_in_it():
    class Cube(dialect.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(3 * x * x)
            return x**3

        @staticmethod
        def backward(context, g):
            return g * context.saved_tensors[0]

    def function(x):
        return Cube.apply(x).unsqueeze(0).sum(dim=0)

    x = dialect.tensor(X[0])
    slopes = [
        pw.jvp(function, (x,), (dialect.ones(3),))[1],
        pw.vjp(pw.vmap(function), x)[1](dialect.ones(3))[0],
        pw.jacfwd(pw.checkpoint(function))(x).sum(dim=0),
    ]
    for slope in slopes:
        assert type(slope) is dialect.Tensor
        np.testing.assert_allclose(slope.numpy(), 3 * X[0] ** 2, 1e-5)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pw.jvp(pw.sin, X, T), TypeError, "tuples or lists"),
        (lambda: pw.jvp(pw.sin, (X,), (T[0],)), pw.ShapeError, r"tangents\[0\] has shape \(3,\)"),
        (lambda: pw.jvp(pw.sin, (X,), (T > 0,)), pw.DTypeError, "is bool, but has to be float32"),
        (lambda: pw.jvp(len, ({"a": X},), ({"b": T},)), TypeError, r"keys \['b'\]"),
        (lambda: pw.vjp(pw.sin, X)[1]((T,)), TypeError, "cotangent is a tuple of 1"),
        (lambda: pw.vjp(pw.sin, X, has_aux=True), TypeError, "has_aux"),
        (lambda: pw.jacfwd(pw.sin)(X * 1j), pw.DTypeError, "holomorphic=True"),
        (lambda: pw.jacrev(pw.sin)(3), pw.DTypeError, "use floats"),
        (lambda: pw.jacrev(pw.sin, 1)(X), TypeError, "argnums is 1"),
        (lambda: pw.jvp(lambda x: x.numpy(), (X,), (T,)), pw.GradientError, "would lose"),
    ],
)
def test_a_mismatch_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_checkpoint_lowers_the_peak():
    w, x = resident(sample((32, 32)) / 6), resident(sample((2048, 32)))

    def block(w, x):
        for _ in range(6):
            x = (x @ w).tanh()
        return x

    def peak(block):
        def loss(w):
            y = x
            for _ in range(6):
                y = block(w, y)
            return y.sum()

        pw.reset_peak_bytes()
        start = pw.stats().live_bytes
        g = pw.grad(loss)(w).numpy()
        return pw.stats().peak_bytes - start, g

    (plain, expected), (lean, found) = peak(block), peak(pw.checkpoint(block))
    assert plain > 36 * x.nbytes > 2 * lean
    np.testing.assert_allclose(found, expected, 1e-3, 1e-3)


@pytest.mark.parametrize("wrap", [lambda f: f, pw.jit], ids=["plain", "jit"])
def test_checkpoint_repeats_its_draws_but_not_its_writes(wrap):
    def train(transform):
        pw.random.seed(0)
        model = nn.Sequential(nn.Linear(3, 16), nn.BatchNorm1d(16), nn.Dropout(0.5), nn.Tanh())

        @wrap
        def step(x):
            transform(model)(x).sin().sum().backward()

        for _ in range(3):
            step(pw.tensor(X))
        return [*(p.grad for p in model.parameters()), *model.buffers()]

    for found, expected in zip(train(pw.checkpoint), train(lambda f: f), strict=True):
        close(found, expected.numpy())


def test_a_checkpoint_may_branch_and_write_to_its_argument():
    def function(x, repeats):
        for _ in range(repeats if x.sum() > 0 else 0):
            x *= x
        return "done"

    def loss(x):
        y = x * 1
        assert pw.checkpoint(function, static_argnums=1)(y, 2) == "done"
        return y.sum()

    assert pw.grad(loss)(pw.tensor([1.0, 2.0])).tolist() == [4, 32]


def test_the_rows_of_a_jacobian_share_one_draw():
    function = pw.checkpoint(lambda x: (y := F.dropout(x, 0.5), y.detach()))
    found, drawn = pw.jacrev(function, has_aux=True)(pw.ones(32))
    assert_equal(found, np.diag(drawn.numpy()))
