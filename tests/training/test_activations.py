"""Activations and losses, against PyTorch."""

import math

import mpmath
import numpy as np
import pytest
import torch
from scipy import special
from twins import agree, normal

import pyweb_tensor as pw

F = pw.nn.functional
KINKS = np.float32([0, 1, -1, 3, -3, 6, 25, -25, 200, -200, 1e-6, -1e-6])
VALUES = np.concatenate([KINKS, normal(36, scale=3)]).reshape(2, 4, 6)
PLAIN = "ReLU ReLU6 LeakyReLU PReLU ELU SELU GELU SiLU Mish Sigmoid Tanh Softplus Hardtanh"
ACTIVATIONS = [
    *((name,) for name in f"{PLAIN} Hardswish Hardsigmoid LogSigmoid GLU".split()),
    ("LeakyReLU", 0.3),
    ("PReLU", 4),
    ("ELU", 0.5),
    ("GELU", "tanh"),
    ("Softplus", 2, 3),
    ("Hardtanh", -3, 0.5),
    ("Softmax", 1),
    ("LogSoftmax", -1),
    ("GLU", 1),
]
REDUCTIONS = ["mean", "sum", "none"]


class Special(pw.Tensor):
    __slots__ = ()


@pytest.mark.parametrize("case", ACTIVATIONS, ids=str)
def test_activation(case):
    agree(lambda nn: getattr(nn, case[0])(*case[1:]), VALUES, jit=len(case) > 1)
    assert type(getattr(pw.nn, case[0])(*case[1:])(Special(VALUES))) is Special


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 5e-6), (np.float64, 1e-12)])
def test_gelu_is_accurate_in_its_tail(dtype, tolerance):
    x = np.linspace(-8, 8, 257, dtype=dtype)
    exact = [v * math.erfc(-v / math.sqrt(2)) / 2 for v in x.tolist()]
    found = F.gelu(pw.tensor(x, device="cpu" if dtype is np.float64 else None))
    np.testing.assert_allclose(found.numpy(), exact, rtol=tolerance)


@pytest.mark.parametrize("name", ["gelu", "silu", "mish", "softplus", "elu", "logsigmoid"])
@pytest.mark.cpu_only
def test_second_derivative(name):
    slope = pw.grad(lambda x: getattr(F, name)(x).sum())
    found = pw.grad(lambda x: slope(x).sum())(pw.tensor(normal(8)))
    x = torch.tensor(normal(8), requires_grad=True)
    (first,) = torch.autograd.grad(
        getattr(torch.nn.functional, name)(x).sum(), x, create_graph=True
    )
    np.testing.assert_allclose(found.numpy(), torch.autograd.grad(first.sum(), x)[0], atol=1e-5)


@pytest.mark.cpu_only
def test_inplace_writes_through_a_view():
    def make(nn):
        def run(x):
            y = x * 2
            nn.SiLU(inplace=True)(y[0])
            assert nn.ReLU(inplace=True)(y) is y
            return y

        return run

    agree(make, normal(2, 4))


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize(
    ("name", "options"),
    [("MSELoss", {}), ("L1Loss", {}), ("SmoothL1Loss", {"beta": 0.5}), ("HuberLoss", {"delta": 2})],
)
@pytest.mark.cpu_only
def test_distance(name, options, reduction):
    x, y = normal(3, 4, scale=2), normal(3, 4, seed=1)
    y[0, 0] = x[0, 0]
    agree(lambda nn: getattr(nn, name)(reduction=reduction, **options), x, y)


def weights(nn, count, seed=0):
    return (pw if nn is pw.nn else torch).tensor(abs(normal(count, seed=seed)) + 0.1)


@pytest.mark.parametrize("shape", [(6, 5), (2, 5, 3), (5,)])
@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("is_plain", [True, False])
def test_cross_entropy(shape, reduction, is_plain):
    def make(nn):
        if is_plain:
            return nn.CrossEntropyLoss(reduction=reduction)
        options = {"ignore_index": 2, "label_smoothing": 0.2}
        return nn.CrossEntropyLoss(weights(nn, 5), reduction=reduction, **options)

    classes = np.array([4, 2, 0, -100 if is_plain else 2, 1, 4])
    target = classes.reshape(shape[:1] + shape[2:]) if len(shape) > 1 else np.array(3)
    x, is_mean = normal(*shape, scale=30 if is_plain else 1), reduction == "mean"
    agree(make, x, target, jit=is_mean, on_cpu=not is_mean or len(shape) != 3 - is_plain)


@pytest.mark.cpu_only
def test_other_targets_and_inputs():
    x, shares = normal(6, 5), abs(normal(6, 5, seed=1))
    agree(lambda nn: nn.CrossEntropyLoss(weights(nn, 5), label_smoothing=0.1), x, shares)
    agree(lambda nn: nn.NLLLoss(weights(nn, 5), ignore_index=1), x, np.arange(6) % 5)
    agree(lambda nn: nn.KLDivLoss(reduction="batchmean"), x, shares)
    agree(lambda nn: nn.KLDivLoss(reduction="none", log_target=True), x, shares)
    agree(lambda nn: nn.CosineSimilarity(), x, shares[:1])
    assert F.kl_div(x, np.zeros_like(x)).item() == 0
    x[:, 4] = -np.inf
    agree(lambda nn: nn.CrossEntropyLoss(), x, np.arange(6) % 4)


def test_binary_cross_entropy():
    logits, target = VALUES.reshape(8, 6), abs(np.sin(normal(8, 6)))
    agree(lambda nn: nn.BCEWithLogitsLoss(), logits, target, jit=True)
    agree(
        lambda nn: nn.BCEWithLogitsLoss(weights(nn, 6), pos_weight=weights(nn, 6, 1)),
        logits,
        target,
        on_cpu=True,
    )
    agree(lambda nn: nn.BCELoss(weights(nn, 6)), abs(np.cos(normal(8, 6))), target, jit=True)
    agree(lambda nn: nn.BCELoss(reduction="none"), np.float32([0, 1]), target=np.float32([1, 1]))
    with pytest.raises(ValueError, match="from 0 to 1"):
        F.binary_cross_entropy(logits, target).item()


@pytest.mark.parametrize("wrong", [5, -1, 2**32 + 1])
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_a_class_out_of_range_raises(wrong, reduction):
    x, target = pw.tensor(normal(2, 5), requires_grad=True), pw.tensor(np.array([1, wrong]))
    with pytest.raises(IndexError, match=f"target {wrong} is out of range for 5"):
        F.cross_entropy(x, target, reduction=reduction)
    loss = F.cross_entropy(x, target + 0, reduction=reduction).sum()
    loss.backward()
    for result in (x.grad, loss):
        with pytest.raises(IndexError, match=f"target {min(wrong, 2**31 - 2)} is out of range"):
            result.numpy()


def test_bad_arguments():
    x = pw.ones((2, 3))
    for error, call in [
        (ValueError, lambda: F.mse_loss(x, x, reduction="average")),
        (ValueError, lambda: F.gelu(x, "fast")),
        (pw.ShapeError, lambda: F.glu(x)),
        (pw.ShapeError, lambda: F.prelu(x, pw.ones(2))),
        (pw.ShapeError, lambda: F.cross_entropy(x, [0, 1, 2])),
        (pw.ShapeError, lambda: F.binary_cross_entropy_with_logits(x, x[0])),
        (pw.DTypeError, lambda: F.cross_entropy(x, [0.0, 1.0])),
        (pw.DTypeError, lambda: F.mse_loss(x, np.ones((2, 3), complex))),
    ]:
        with pytest.raises(error):
            call()
    with pytest.warns(RuntimeWarning, match="broadcast"):
        F.mse_loss(x[:, :1], x[:, 0])


@pytest.mark.parametrize("name", ["erf", "erfc"])
def test_the_error_functions_against_mpmath_and_pytorch(name):
    x = np.concatenate([np.linspace(-6, 6, 241), np.linspace(6, 26.4, 52), [1e-300]])
    exact = [float(getattr(mpmath, name)(v)) for v in x]
    ours, theirs = pw.tensor(x, pw.float64).requires_grad_(), torch.tensor(x, requires_grad=True)
    found = getattr(pw, name)(ours)
    np.testing.assert_allclose(
        found.detach().numpy(), exact, rtol=2e-15 if name == "erf" else 1e-12
    )
    found.sum().backward()
    getattr(torch, name)(theirs).sum().backward()
    np.testing.assert_allclose(ours.grad.numpy(), theirs.grad.numpy(), rtol=1e-13)


@pytest.mark.parametrize("axis", [0, -1, (0, 2), None])
def test_log_softmax_against_scipy(axis):
    found = pw.log_softmax(VALUES, axis).numpy()
    np.testing.assert_allclose(found, special.log_softmax(VALUES, axis), rtol=1e-6, atol=1e-6)


def test_the_gradient_of_log_softmax_against_pytorch():
    weights = normal(VALUES.size).reshape(VALUES.shape)
    theirs = torch.tensor(VALUES, requires_grad=True)
    torch.log_softmax(theirs, 1).backward(torch.tensor(weights))
    found = pw.grad(lambda x: (pw.log_softmax(x, 1) * weights).sum())(pw.tensor(VALUES))
    np.testing.assert_allclose(found.numpy(), theirs.grad.numpy(), rtol=1e-5, atol=1e-6)
