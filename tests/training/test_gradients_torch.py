"""Gradients against PyTorch's, above all where calculus leaves a choice: at kinks and ties."""

from operator import attrgetter

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st
from support.compare import sample

import pyweb_tensor as pw


def gradients(xp, function, arrays, **place):
    inputs = [xp.tensor(array, **place).requires_grad_() for array in arrays]
    results = function(xp, *inputs)
    total = 0
    for seed, y in enumerate(results if isinstance(results, (list, tuple)) else [results]):
        dtype = str(y.dtype).removeprefix("torch.")
        total = total + (y * xp.tensor(sample(tuple(y.shape), dtype, seed), **place)).real.sum()
    total.backward()
    found = [xp.zeros_like(x) if x.grad is None else x.grad for x in inputs]
    return [(g.resolve_conj() if xp is torch else g).numpy() for g in found]


def compare(function, *arrays, theirs=None, tolerance=1e-9, **place):
    found = gradients(pw, function, arrays, **place)
    for g, expected in zip(found, gradients(torch, theirs or function, arrays), strict=True):
        assert (g.shape, g.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(g, expected, rtol=tolerance, atol=tolerance)


def named(name):
    return lambda xp, *inputs: attrgetter(name)(xp)(*inputs)


KINKS = np.array([-2, -1, -0.5, -0.0, 0, 0.5, 1, 2])
TIES = np.array([[1.0, 3, 3, 0], [2, 2, 2, 2], [0, -1, 0, 3]])
ANALYTIC = (
    "abs acos acosh angle asin asinh atan atanh conj cos cosh exp exp2 expm1 log log10 log1p log2 "
    "negative reciprocal sin sinc sinh sqrt square tan tanh"
)
REAL = "ceil deg2rad floor nan_to_num rad2deg relu round sigmoid sign trunc"
BINARY = "add atan2 copysign divide fmax fmin logaddexp logaddexp2 maximum minimum pow subtract"


@pytest.mark.parametrize("name", f"{ANALYTIC} {REAL}".split())
def test_unary_at_kinks_and_poles(name):
    x = KINKS
    if name in ("acosh", "sqrt", "log", "log2", "log10", "log1p"):
        x = np.abs(x) + (name == "acosh")
    compare(named(name), x, device="cpu")


@pytest.mark.parametrize("name", ANALYTIC.split())
def test_unary_on_complex_values(name):
    compare(named(name), sample(12, "complex128") * 2, device="cpu")


@pytest.mark.parametrize("name", BINARY.split())
def test_binary_at_ties_and_zeros(name):
    compare(
        named(name), *np.meshgrid(np.abs(KINKS) if name == "pow" else KINKS, KINKS), device="cpu"
    )


@pytest.mark.parametrize("name", ["remainder", "fmod", "hypot"])
def test_binary_away_from_zero(name):
    compare(named(name), *np.meshgrid(KINKS, [-0.75, 0.5, 2]), device="cpu")


def indexed_max(xp, x):
    if xp is torch:
        return x[0].scatter_reduce(0, torch.tensor([1, 1, 0, 3]), x[1] + 1, "amax")
    y = x[0].copy()
    pw.maximum.at(y, [1, 1, 0, 3], x[1] + 1)
    return y


def hermitian(a):
    return a @ a.mT.conj()


# Our spelling, and PyTorch's if it differs.
AT_TIES = {
    "max": [lambda xp, x: (xp.amax(x, 1), xp.amin(x, 0), x.max())],
    "max of nan": [lambda xp, x: (x + xp.asarray([0, np.nan, 0, 0], device="cpu")).max()],
    "prod": [lambda xp, x: (x.prod(), x.prod(0), x.prod(1), xp.cumprod(x, 1))],
    "std": [lambda xp, x: (xp.std(x, axis=1, correction=1), xp.var(x, axis=0, correction=0))],
    "norm": [lambda xp, x: [xp.linalg.norm(x - 2, p, 1) for p in (2, 1, 3, 0.5, np.inf, -np.inf)]],
    "sort": [
        lambda xp, x: (xp.sort(x), xp.sort(x, 0, descending=True)),
        lambda xp, x: (x.sort(stable=True)[0], x.sort(dim=0, descending=True, stable=True)[0]),
    ],
    "quantile": [lambda xp, x: xp.quantile(x, 0.4, 1)],
    "cummax": [lambda xp, x: xp.maximum.accumulate(x, 1), lambda xp, x: x.cummax(1)[0]],
    "maximum.at": [indexed_max],
    "clip": [
        lambda xp, x: (xp.clip(x, 0, 2), xp.clip(x, None, 1), xp.clip(x, x[0] - 1, x[1])),
        lambda xp, x: (within(x, 0, 2), within(x, -np.inf, 1), within(x, x[0] - 1, x[1])),
    ],
    "complex zero": [
        lambda xp, x: (abs(x * 1j), xp.sign(x * (1 + 1j) + x[0]), xp.linalg.norm(x * 0j)),
        lambda xp, x: (abs(x * 1j), xp.sgn(x * (1 + 1j) + x[0]), xp.linalg.norm(x * 0j)),
    ],
    "repeated eigenvalues": [
        lambda xp, x: xp.linalg.eigh(xp.diag(x[1]))[0].sum() + xp.linalg.svd(x * 1)[1].sum()
    ],
}


def within(x, low, high):
    """A clamp whose gradient at a bound goes to `x`."""
    x = torch.where(x < low, low, x)
    return torch.where(x > high, high, x)


@pytest.mark.parametrize("name", AT_TIES)
def test_ties_and_zeros(name):
    compare(AT_TIES[name][0], TIES, theirs=AT_TIES[name][-1], device="cpu")


ON_MATRICES = {
    "cholesky": lambda xp, a: xp.linalg.cholesky(a),
    "upper cholesky": lambda xp, a: xp.linalg.cholesky(a, upper=True),
    "eigh": lambda xp, a: [abs(part) for part in xp.linalg.eigh(a)],
    "eigvalsh": lambda xp, a: xp.linalg.eigvalsh(a, "U"),
    "svd": lambda xp, a: [abs(part) for part in xp.linalg.svd(a[..., :3], False)],
    "qr": lambda xp, a: [abs(part) for part in xp.linalg.qr(a[..., :3, :])],
    "solve": lambda xp, a: (xp.linalg.solve(a, a[0, 0] * 2), xp.linalg.inv(a)),
    "det": lambda xp, a: (xp.linalg.det(a), *xp.linalg.slogdet(a)),
    "pinv": lambda xp, a: xp.linalg.pinv(a[..., :2]),
    "fft": lambda xp, a: (xp.fft.fft(a, 6), xp.fft.irfft(a), xp.fft.rfft2(a.real)),
    "einsum": lambda xp, a: (xp.einsum("bij,bjk->ik", a, a), xp.einsum("bii", a)),
    "scans": lambda xp, a: (xp.cumsum(a, 1), xp.cumprod(a, 2), a.prod(0)),
    "indexing": lambda xp, a: (a[[1, 1, 0], 1:, [2, 2, 0]], xp.roll(a, 1, 2)),
}


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", ON_MATRICES)
def test_matrices(name, dtype):
    a = sample((2, 4, 4), dtype)
    compare(ON_MATRICES[name], hermitian(a) / 4 + np.eye(4), device="cpu")


@pytest.mark.parametrize("name", ["solve", "det", "cholesky", "fft", "scans", "indexing"])
def test_matrices_on_the_device(name):
    a = hermitian(sample((2, 4, 4))) / 4 + np.eye(4, dtype=np.float32)
    compare(ON_MATRICES[name], a, tolerance=1e-4)


@pytest.mark.parametrize(
    "a", [[[1, 2], [2, 4]], [[1, -1], [1, -1]], [[0, 0], [0, 0]], [[0]], np.arange(9).reshape(3, 3)]
)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("float64", 1e-9)])
def test_the_determinant_of_a_singular_matrix_has_its_cofactors(a, dtype, tolerance):
    a = np.array(a, dtype)
    expected = [
        (-1) ** (i + j) * np.linalg.det(np.delete(np.delete(a, i, 0), j, 1))
        for i, j in np.ndindex(a.shape)
    ]
    found = pw.grad(pw.linalg.det)(pw.tensor(a, device="cpu"))
    np.testing.assert_allclose(found.numpy().ravel(), expected, tolerance, tolerance)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_a_gradient_has_the_dtype_of_its_leaf(dtype):
    x = pw.tensor(TIES, dtype, device="cpu", requires_grad=True)
    theirs = torch.tensor(TIES, dtype=getattr(torch, dtype), requires_grad=True)
    wide = x.astype(pw.float64)
    ((x @ x.T).sum() + x.prod() + wide.astype(dtype).cumsum(1).max()).backward()
    ((theirs @ theirs.T).sum() + theirs.prod() + theirs.cumsum(1).max()).backward()
    assert x.grad.dtype == x.dtype
    np.testing.assert_allclose(x.grad.astype(pw.float32).numpy(), theirs.grad.float(), rtol=0.01)


VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.swapaxes(0, -1),
    "tail": lambda x: x[len(x) // 2 :],
    "every other": lambda x: x[..., ::2],
    "first": lambda x: x[0] if x.ndim > 1 else x[:1],
    "new axis": lambda x: x[:, None] if x.ndim < 4 else x,
    "real": lambda x: x.real,
    "imag": lambda x: x.imag if "complex" in str(x.dtype) else x,
}


def fresh(x):
    """PyTorch refuses to go back through a saved value that has been overwritten since."""
    return x * 1


WRITES = {
    "fill": lambda x, y: x.__setitem__(..., y),
    "constant": lambda x, y: x.__setitem__(0, 2.0),
    "add": lambda x, y: x.__iadd__(y),
    "scale": lambda x, y: x.__imul__(0.5),
    "product": lambda x, y: x.__setitem__(..., fresh(x) * y),
    "shift": lambda x, y: x.__setitem__(slice(1, None), fresh(x[:-1])),
    "mask": lambda x, y: x.__setitem__(x.real > 0, y),
    "masked add": lambda x, y: x.__setitem__(x.real < 0, x[x.real < 0] + y),
    "index": lambda x, y: x.__setitem__([len(x) - 1], fresh(x[[0]]) * y),
}
paths = st.lists(st.sampled_from(list(VIEWS)), max_size=3)
steps = st.tuples(st.integers(0, 9), paths, st.sampled_from(list(WRITES)), st.integers(0, 9), paths)


def run(program, xp, a, b):
    """Every view stays alive, and counts in the end."""
    tensors = [fresh(a), fresh(b), xp.zeros(tuple(b.shape), dtype=b.dtype, device="cpu")]

    def reach(start, path):
        x = tensors[start % len(tensors)]
        for name in path:
            x = VIEWS[name](x)
        return x

    for target, path, write, source, source_path in program:
        x, y = reach(target, path), reach(source, source_path)
        WRITES[write](x, xp.sin(y.real.mean()) + 0 * x.sum())
        tensors.append(x)
    return tensors


@settings(max_examples=120)
@given(st.lists(steps, min_size=1, max_size=5), st.sampled_from(["float64", "complex128"]))
def test_programs_of_views_and_writes(program, dtype):
    arrays = sample((3, 4), dtype), sample((2, 3, 2), "float64", 1)
    compare(lambda *inputs: run(program, *inputs), *arrays, device="cpu")


def view_made_without_tracking(xp, w):
    q = w * 2
    with xp.no_grad():
        target = q.T[0]
    (q[1] * target).sum().backward()
    return w.grad


def part_replaced_by_its_detached_self(xp, w):
    y = w.clone()
    y[0] = y.detach()[0]
    y.sum().backward()
    return w.grad


def gradient_by_a_copy(xp, w):
    y = w.clone()
    return xp.autograd.grad((w * y).sum(), y)[0]


def gradient_by_an_assigned_copy(xp, w):
    y = xp.zeros(2, 2)
    y[...] = w
    return xp.autograd.grad((w * y).sum(), y)[0]


def gradient_retained_by_a_copy(xp, w):
    h = w * 2
    h += 1
    y = h.clone()
    y.retain_grad()
    (h * y).sum().backward()
    return y.grad


def gradient_retained_through_a_write(xp, w):
    h = w * 2
    h.retain_grad()
    h *= 3
    (h * h).sum().backward()
    return h.grad


@pytest.mark.parametrize(
    "program",
    [
        view_made_without_tracking,
        part_replaced_by_its_detached_self,
        gradient_by_a_copy,
        gradient_by_an_assigned_copy,
        gradient_retained_by_a_copy,
        gradient_retained_through_a_write,
    ],
)
def test_tensors_with_the_same_values_have_their_own_gradients(program):
    ours, theirs = (
        program(xp, xp.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)).tolist()
        for xp in (pw.torch, torch)
    )
    assert ours == theirs
