"""The gradients of the factorizations, for `custom_gradient`.

As in PyTorch, that of a Hermitian matrix is Hermitian, although only one triangle is read.
"""

from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.api.gradients import custom_gradient
from pyweb_tensor._src.graph.errors import GradientError
from pyweb_tensor._src.graph.functions.reductions import guard
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import wrap
from pyweb_tensor.linalg._operands import adjoint as _h, deferred_errors


def _eye(x: Any) -> Any:
    return pw.eye(x.shape[-1], dtype=x.dtype, device=x.device)


def _inverse(a: Any) -> Any:
    with deferred_errors():
        return pw.linalg.inv(a)


# Forward mode differentiates these functions by `g`. So the two that look at its values say what
# they do with a tangent, which they would otherwise not get to look at.


def _through_ratio(g: Any, ratio: Any, top: Any, bottom: Any) -> Any:
    return _ratio(g, bottom), -_ratio(g * ratio.conj(), bottom)


@custom_gradient(_through_ratio)
def _ratio(top: Any, bottom: Any) -> Any:
    """0 / 0 is 0, so that vectors which the loss does not use may be degenerate."""
    return top / pw.where((top == 0) & (bottom == 0), 1, bottom)


def _across(x: Any, values: Any) -> Any:
    """Each entry off the diagonal over the gap between the values of its column and its row."""
    return _ratio(pw.where(_eye(x) == 0, x, 0), values[..., None, :] - values[..., None])


def _through_leading(tangent: Any, _: Any, name: str, g: Any, count: int) -> Any:
    return pw.concatenate([tangent, pw.full_like(g[..., count:], pw.nan)], -1)


@custom_gradient(_through_leading)
def _leading(name: str, g: Any, count: int) -> Any:
    """The first columns. Any basis would do for the rest, so no loss may depend on them."""
    message = f"{name}: the extra vectors of a full factorization have no gradient; use the reduced"
    faults = node_of(g[..., count:] != 0)
    return wrap(guard(node_of(g[..., :count]), faults, lambda _: GradientError(message)))


def det(g: Any, result: Any, a: Any) -> Any:
    """The cofactors. Those of a singular matrix are the mean of two regular neighbours'."""
    if not a.size:
        return a
    size = abs(a.detach()).max((-2, -1), keepdims=True)
    step = pw.where(size == 0, 1, size) * pw.finfo(a).eps ** 0.5 * (result == 0)[..., None, None]
    generic = pw.sin(pw.arange(1, a.shape[-1] ** 2 + 1, dtype=size.dtype, device=a.device) ** 2)
    nudge = step * generic.reshape(a.shape[-2:])
    near = pw.stack([a + nudge, a - nudge])
    return g[..., None, None] * _h((pw.linalg.det(near)[..., None, None] * _inverse(near)).mean(0))


def slogdet(g: Any, result: Any, a: Any) -> Any:
    weight = g[1] - 1j * pw.imag(g[0].conj() * result[0]) if a.dtype.kind == "c" else g[1]
    return weight[..., None, None] * _h(_inverse(a))


def cholesky(g: Any, factor: Any, a: Any, upper: bool) -> Any:
    g, factor = (_h(g), _h(factor)) if upper else (g, factor)
    inner, inverse = _h(factor) @ g, _inverse(factor)
    return _h(inverse) @ (0.5 * (pw.tril(inner) + _h(pw.tril(inner, -1)))) @ inverse


def eigh(g: Any, result: Any, a: Any, triangle: str) -> Any:
    values, vectors = result
    turn = _h(vectors) @ g[1]
    inner = _across(0.5 * (turn - _h(turn)), values) + _eye(turn) * g[0][..., None]
    return vectors @ inner @ _h(vectors)


def eigvalsh(g: Any, values: Any, a: Any, triangle: str) -> Any:
    with deferred_errors():
        vectors = pw.linalg.eigh(a, triangle)[1]
    return (vectors * g[..., None, :]) @ _h(vectors)


def qr(g: Any, result: Any, a: Any, height: int) -> Any:
    size = min(a.shape[-2:])
    q, by_q = result[0][..., :size], _leading("qr", g[0], size)
    r, by_r = result[1][..., :size, :], g[1][..., :size, :]
    by_q = by_q + a[..., size:] @ _h(by_r[..., size:])  # In a wide matrix, these are Q^H A.
    inner = by_r[..., :size] @ _h(r[..., :size]) - _h(q) @ by_q
    inner = pw.triu(inner, 1) + _h(pw.triu(inner, 1)) + _eye(inner) * pw.real(inner)
    square = (by_q + q @ inner) @ _h(_inverse(r[..., :size]))
    return pw.concatenate([square, q @ by_r[..., size:]], -1)


def svd(g: Any, result: Any, a: Any, full: bool) -> Any:
    size, s = min(a.shape[-2:]), result[1]
    u, v = result[0][..., :size], _h(result[2])[..., :size]
    by_u, by_v = _leading("svd", g[0], size), _leading("svd", _h(g[2]), size)
    left, right, row = _h(u) @ by_u, _h(v) @ by_v, s[..., None, :]
    inner = _across((left - _h(left)) * row + row.mT * (right - _h(right)), s * s)
    inner = inner + _eye(inner) * g[1][..., None]
    if a.dtype.kind == "c":
        inner = inner + 1j * _ratio(pw.imag(left * _eye(left)), row)
    found = u @ inner
    if a.shape[-2] > size:
        found = found + _ratio(by_u - u @ left, row)
    found = found @ _h(v)
    return found + u @ _h(_ratio(by_v - v @ right, row)) if a.shape[-1] > size else found


def svdvals(g: Any, values: Any, a: Any) -> Any:
    with deferred_errors():
        u, _, vh = pw.linalg.svd(a, False)
    return (u * g[..., None, :]) @ vh


def pinv(g: Any, p: Any, a: Any, rcond: Any) -> Any:
    if a.shape[-2] < a.shape[-1]:  # So that every square product is of the smaller size.
        return _h(pinv(_h(g), _h(p), _h(a), rcond))
    left, right = _h(g) @ (p @ _h(p)), _h(p) @ (p @ _h(g))
    return left - a @ (p @ left) + right - right @ (p @ a) - _h(p) @ (g @ _h(p))


def lstsq(g: Any, result: Any, a: Any, b: Any, rcond: float) -> Any:
    with deferred_errors():
        p = pw.linalg.pinv(a, rcond)
    by_errors = 2 * g[1] * (b - a @ result[0])
    by_a = pinv(g[0] @ _h(b), p, a, rcond) - by_errors @ _h(result[0]) + svdvals(g[3], None, a)
    return by_a, _h(p) @ g[0] + by_errors
