"""The transforms, with their arguments checked."""

from collections.abc import Sequence
from operator import index
from typing import Any, TypeAlias

import pyweb_tensor as pw
from pyweb_tensor._src.api.creation import Place
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.fourier import Transform, transform
from pyweb_tensor._src.graph.node import Node, cast, conjugate, where
from pyweb_tensor._src.graph.primitives.fourier import Direction
from pyweb_tensor._src.graph.shapes import as_axis, as_ints
from pyweb_tensor._src.tensor.device import backend_for
from pyweb_tensor._src.tensor.handle import node, operand
from pyweb_tensor._src.tensor.publishing import published
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor, deliver, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike, Axes, DTypeLike

Ints: TypeAlias = Sequence[int] | None

# The power of the length that a forward transform is divided by. Its inverse takes the rest.
_NORMS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}


def _along(
    name: str,
    x: Node,
    n: int | None,
    axis: int,
    norm: str | None,
    *,
    inverse: bool = False,
    real: bool = False,
) -> Node:
    axis = as_axis(name, axis, x.shape)
    if n is None:
        n = 2 * (x.shape[axis] - 1) if real and inverse else x.shape[axis]
    n = index(n)
    if n < 1:
        raise ShapeError(
            f"{name}: cannot transform {n} points along axis {axis} of shape {x.shape}; "
            "ask for at least 1"
        )
    if norm not in _NORMS:
        raise ValueError(f"{name}: norm is {norm!r}; use 'backward', 'ortho' or 'forward'")
    if real and not inverse and x.dtype.kind == "c":
        raise DTypeError(f"{name}: needs real input, got {x.dtype}; take its .real, or use fft")
    is_hermitian = name in ("hfft", "ihfft")  # Each is the opposite real transform, conjugated.
    power = _NORMS[norm] if inverse == is_hermitian else 1 - _NORMS[norm]
    return transform(x, Transform(axis, n, Direction(inverse, n**-power), real))


def _over(
    name: str,
    x: Node,
    s: Ints,
    axes: Ints,
    norm: str | None,
    *,
    inverse: bool = False,
    real: bool = False,
) -> Node:
    if axes is None:
        axes = range(-len(x.shape if s is None else s), 0)
    axes = [as_axis(name, axis, x.shape) for axis in as_ints(name, axes)]
    sizes: list[int | None] = [x.shape[axis] for axis in axes]
    if s is not None:
        if len(s) != len(axes):
            raise ShapeError(f"{name}: s is {s} and axes is {axes}; give one size for each axis")
        sizes = [whole if n == -1 else n for n, whole in zip(s, sizes, strict=True)]
    if real and not axes:
        raise ShapeError(f"{name}: needs at least one axis to transform")
    if real and inverse and s is None:
        sizes[-1] = None
    last = len(axes) - 1
    for at in range(len(axes)) if real and inverse else range(last, -1, -1):
        x = _along(name, x, sizes[at], axes[at], norm, inverse=inverse, real=real and at == last)
    return x


@published
def fft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The discrete Fourier transform along an axis, of any length.

    Args:
        a: The signal. The result is complex128 for 64-bit floats, and else complex64.
        n: A length to cut it to, or to pad it to with zeros.
        axis: The axis to transform.
        norm: Which direction divides by `n`: `"backward"`, the default, or `"forward"`.
            With `"ortho"`, both divide by its square root.
        out: A tensor to write the result to.
    """
    return deliver("fft", _along("fft", node(a), n, axis, norm), out)


@published
def ifft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `fft`."""
    return deliver("ifft", _along("ifft", node(a), n, axis, norm, inverse=True), out)


@published
def rfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The first `n // 2 + 1` terms of `fft` of a real signal, which determine the others."""
    return deliver("rfft", _along("rfft", node(a), n, axis, norm, real=True), out)


@published
def irfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `rfft`. The length `n` of the result is even unless it is given."""
    return deliver("irfft", _along("irfft", node(a), n, axis, norm, inverse=True, real=True), out)


@published
def hfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The real spectrum, of length `n`, of a Hermitian signal whose first half is `a`."""
    return deliver(
        "hfft", _along("hfft", conjugate(node(a)), n, axis, norm, inverse=True, real=True), out
    )


@published
def ihfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `hfft`."""
    return deliver("ihfft", conjugate(_along("ihfft", node(a), n, axis, norm, real=True)), out)


@published
def fftn(
    a: ArrayLike,
    s: Ints = None,
    axes: Ints = None,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`fft` along several axes, or all. `s` has the length for each, where -1 keeps it."""
    return deliver("fftn", _over("fftn", node(a), s, axes, norm), out)


@published
def ifftn(
    a: ArrayLike,
    s: Ints = None,
    axes: Ints = None,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `fftn`."""
    return deliver("ifftn", _over("ifftn", node(a), s, axes, norm, inverse=True), out)


@published
def rfftn(
    a: ArrayLike,
    s: Ints = None,
    axes: Ints = None,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`rfft` along the last of `axes`, and `fft` along the others."""
    return deliver("rfftn", _over("rfftn", node(a), s, axes, norm, real=True), out)


@published
def irfftn(
    a: ArrayLike,
    s: Ints = None,
    axes: Ints = None,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `rfftn`. `s` has the lengths of the result."""
    return deliver("irfftn", _over("irfftn", node(a), s, axes, norm, inverse=True, real=True), out)


@published
def fft2(
    a: ArrayLike,
    s: Ints = None,
    axes: Ints = (-2, -1),
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`fftn`, by default along the last two axes."""
    return deliver("fft2", _over("fft2", node(a), s, axes, norm), out)


@published
def ifft2(
    a: ArrayLike,
    s: Ints = None,
    axes: Ints = (-2, -1),
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`ifftn`, by default along the last two axes."""
    return deliver("ifft2", _over("ifft2", node(a), s, axes, norm, inverse=True), out)


@published
def rfft2(
    a: ArrayLike,
    s: Ints = None,
    axes: Ints = (-2, -1),
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`rfftn`, by default along the last two axes."""
    return deliver("rfft2", _over("rfft2", node(a), s, axes, norm, real=True), out)


@published
def irfft2(
    a: ArrayLike,
    s: Ints = None,
    axes: Ints = (-2, -1),
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`irfftn`, by default along the last two axes."""
    return deliver("irfft2", _over("irfft2", node(a), s, axes, norm, inverse=True, real=True), out)


# The frequencies of a spectrum's terms, and their order.


@published
def fftfreq(
    n: int, d: ArrayLike = 1.0, device: Place = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The frequency of each term of `fft`, for `n` samples that are `d` apart."""
    n = _length("fftfreq", n)
    k = iota((n,), backend_for(device))
    cycles = where(k < (n + 1) // 2, k, k - n)
    return _per_unit("fftfreq", cycles, n, d, dtype)


@published
def rfftfreq(
    n: int, d: ArrayLike = 1.0, device: Place = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The frequency of each term of `rfft`, for `n` samples that are `d` apart."""
    n = _length("rfftfreq", n)
    return _per_unit("rfftfreq", iota((n // 2 + 1,), backend_for(device)), n, d, dtype)


@published
def fftshift(x: ArrayLike, axes: Axes = None) -> Tensor:
    """A spectrum with its zero frequency moved to the middle of `axes`, or of every axis."""
    return _shifted("fftshift", as_tensor(x), axes, 1)


@published
def ifftshift(x: ArrayLike, axes: Axes = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted("ifftshift", as_tensor(x), axes, -1)


def _length(name: str, n: Any) -> int:
    if not hasattr(n, "__index__") or index(n) < 1:
        raise ValueError(f"{name}: n has to be a positive integer, got {n!r}")
    return index(n)


def _per_unit(name: str, cycles: Node, n: int, d: Any, dtype: Any) -> Tensor:
    spacing = operand(d)
    default = dtypes.floating(spacing.dtype) if isinstance(spacing, Node) else dtypes.defaults.real
    result = dtypes.optional_dtype(dtype) or default
    if result.kind != "f":
        raise DTypeError(f"{name}: dtype has to be a real floating type, got {result}")
    working = dtypes.working(result)
    if isinstance(spacing, Node):
        duration = cast(spacing, working) * n
    else:
        duration = cast(n * spacing, working)
    return wrap(cast(cast(cycles, working) / duration, result))


def _shifted(name: str, x: Tensor, axes: Any, sign: int) -> Tensor:
    listed = range(x.ndim) if axes is None else as_ints(name, axes)
    found = tuple(as_axis(name, axis, x.shape) for axis in listed)
    if not found:
        return x.copy()
    return pw.roll(x, tuple(sign * (x.shape[at] // 2) for at in found), found)
