"""NumPy's Fourier transforms with SciPy's arguments, and the cosine and sine transforms."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import sqrt
from operator import index
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import fourier, views
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.gather import take_unchecked
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.functions.sorting import swap_last
from pyweb_tensor._src.graph.node import Node, binary, cast, conjugate, imag, real, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.fourier import ROOT, Direction
from pyweb_tensor._src.graph.shapes import Shape, as_axis
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.scipy._floats import inexact
from pyweb_tensor.scipy._names import export

__all__ = [
    "dct", "dctn", "dst", "dstn", "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "idct",
    "idctn", "idst", "idstn", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "irfft", "irfft2",
    "irfftn", "next_fast_len", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

Ints = int | Sequence[int] | None


def _signal(x: ArrayLike, workers: int | None, plan: Any = None) -> Node:
    if plan is not None:
        raise NotImplementedError("a precomputed plan is not supported; leave it out")
    if workers == 0:
        raise ValueError("workers must not be zero; leave it out, as it changes nothing here")
    return inexact(node(x))


def _listed(name: str, what: str, value: Any) -> list[int]:
    try:
        return [index(n) for n in (value if hasattr(value, "__iter__") else [value])]
    except TypeError:
        raise ValueError(f"{name}: {what} must be one or more integers, got {value!r}") from None


def sizes_and_axes(name: str, shape: Shape, s: Ints, axes: Ints) -> tuple[Any, list[int]]:
    sizes = None if s is None else _listed(name, "s", s)
    last = range(-len(shape if sizes is None else sizes), 0)
    given = [*last] if axes is None else _listed(name, "axes", axes)
    found = [axis % len(shape) for axis in given if -len(shape) <= axis < len(shape)]
    if len({*found}) != len(given) or (sizes is not None and len(sizes) != len(given)):
        raise ShapeError(
            f"{name}: s is {s} and axes is {axes}, for shape {shape}; "
            "give distinct axes of the input, and one size for each"
        )
    return sizes, found


def _one_axis(name: str) -> Any:
    def transform(
        x: ArrayLike,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: Any = None,
    ) -> Any:
        signal = _signal(x, workers, plan)
        if name in ("irfft", "hfft") and n is None and signal.shape and signal.shape[axis] == 1:
            raise ShapeError(f"{name}: one term gives no points; pass n")
        return getattr(pw.fft, name)(wrap(signal), n, axis, norm)

    transform.__doc__ = f"`pw.fft.{name}`. `overwrite_x` and `workers` change nothing."
    return transform


def _several_axes(name: str, default: Ints) -> Any:
    def transform(
        x: ArrayLike,
        s: Ints = None,
        axes: Ints = default,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: Any = None,
    ) -> Any:
        signal = _signal(x, workers, plan)
        sizes, found = sizes_and_axes(name, signal.shape, s, axes)
        return getattr(pw.fft, name)(wrap(signal), sizes, found, norm)

    transform.__doc__ = f"`pw.fft.{name}`. `overwrite_x` and `workers` change nothing."
    return transform


fft, ifft, rfft, irfft = map(_one_axis, ("fft", "ifft", "rfft", "irfft"))
hfft, ihfft = map(_one_axis, ("hfft", "ihfft"))
fftn, ifftn, rfftn, irfftn = (_several_axes(f"{x}fftn", None) for x in ("", "i", "r", "ir"))
fft2, ifft2, rfft2, irfft2 = (_several_axes(f"{x}fft2", (-2, -1)) for x in ("", "i", "r", "ir"))


def fftfreq(n: int, d: float = 1.0, *, xp: Any = None, device: Any = None) -> Tensor:
    """The frequency of each term of `fft`, for `n` samples that are `d` apart."""
    return pw.fft.fftfreq(n, d, device)


def rfftfreq(n: int, d: float = 1.0, *, xp: Any = None, device: Any = None) -> Tensor:
    """The frequency of each term of `rfft`, for `n` samples that are `d` apart."""
    return pw.fft.rfftfreq(n, d, device)


def fftshift(x: ArrayLike, axes: Any = None) -> Tensor:
    """A spectrum with its zero frequency moved to the middle of `axes`, or of every axis."""
    return pw.fft.fftshift(x, axes)


def ifftshift(x: ArrayLike, axes: Any = None) -> Tensor:
    """The inverse of `fftshift`."""
    return pw.fft.ifftshift(x, axes)


@lru_cache(maxsize=256)
def smooth_length(target: int, primes: tuple[int, ...]) -> int:
    """The least number from `target` up that is a power of two times powers of these primes."""
    odd = [1]
    for prime in primes:
        for product in odd:
            if product < target:
                odd.append(product * prime)
    return min(n << (-(-target // n) - 1).bit_length() for n in odd)


def next_fast_len(target: int, real: bool = False) -> int:
    """The least length from `target` up with no prime factor above 11, or if `real` above 5."""
    if index(target) < 0:
        raise ValueError(f"next_fast_len: target is {target}, but cannot be negative")
    return index(target) and smooth_length(index(target), (3, 5) if real else (3, 5, 7, 11))


# Cosine and sine transforms of real signals along the last axis, through Fourier transforms.


def _fourier(x: Node, n: int, is_real: bool, inverse: bool = False) -> Node:
    setting = fourier.Transform(len(x.shape) - 1, n, Direction(inverse, 1.0), is_real)
    return fourier.transform(x, setting)


def _turns(k: Node, n: int, like: Node) -> Node:
    """`exp(-2j * pi * k / n)`."""
    return binary(ROOT[dtypes.complex_dtype(like.dtype)], k, n)


def _at(x: Node, places: Node) -> Node:
    return take_unchecked(x, places, len(x.shape) - 1)


def _cosine(x: Node, kind: int) -> Node:
    n, last = x.shape[-1], len(x.shape) - 1
    k = iota((n,))
    if kind == 1:
        around = iota((2 * n - 2,))
        return real(
            _fourier(_at(x, where(around < n, around, 2 * n - 2 - around)), 2 * n - 2, True)
        )
    if kind == 2:  # Makhoul's order: the even samples, and then the odd ones backwards.
        half = _fourier(_at(x, where(2 * k < n, 2 * k, 2 * (n - k) - 1)), n, True)
        near = where(2 * k <= n, k, n - k)
        turned = _at(half, near) * _turns(near, 4 * n, x)
        return where(2 * k <= n, real(turned), -imag(turned)) * 2
    if kind == 3:
        j = iota((n // 2 + 1,))
        mirrored = where(j > 0, _at(x, where(j > 0, n - j, 0)), 0)
        half = binary(ops.COMPLEX, span(x, last, 0, n // 2 + 1), mirrored) * _turns(j, 4 * n, x)
        pair = binary(ops.RIGHT_SHIFT, k, 1)
        return _at(
            _fourier(conjugate(half), n, True, True), where(k > 2 * pair, n - 1 - pair, pair)
        )
    spectrum = span(_fourier(x * _turns(k, 4 * n, x), 2 * n, False), last, 0, n)
    return real(spectrum * _turns(2 * k + 1, 8 * n, x)) * 2


def _sine(x: Node, kind: int) -> Node:
    n, last = x.shape[-1], len(x.shape) - 1
    if kind == 1:
        delayed = views.pad_with_zeros(x, ((0, 0),) * last + ((1, n + 1),))
        return imag(span(_fourier(delayed, 2 * n + 2, True), last, 1, n + 1)) * -2
    signs = cast(1 - 2 * (iota((n,)) & 1), x.dtype)
    if kind == 2:
        return views.flipped(_cosine(x * signs, 2), last)
    return _cosine(views.flipped(x, last), kind) * signs


@composite(1)
def _trigonometric(
    x: Node, is_sine: bool, kind: int, n: int, axis: int, power: float, orthogonalize: bool
) -> Node:
    """The result is divided by the logical length to this `power`."""
    if x.dtype.kind == "c":
        settings = is_sine, kind, n, axis, power, orthogonalize
        return binary(ops.COMPLEX, *(_trigonometric(part(x), *settings) for part in (real, imag)))
    x, last = swap_last(x, axis), len(x.shape) - 1
    x = span(x, last, 0, min(n, x.shape[-1]))
    x = views.pad_with_zeros(x, ((0, 0),) * last + ((0, n - x.shape[-1]),))
    k, has_ends = iota((n,)), orthogonalize and kind != 4 and not (is_sine and kind == 1)
    is_end = k.equals(0) | k.equals(n - 1) if kind == 1 else k.equals(n - 1 if is_sine else 0)
    if has_ends and kind != 2:
        x = where(is_end, x * sqrt(2), x)
    y = (_sine if is_sine else _cosine)(x, kind)
    if has_ends and kind != 3:
        y = where(is_end, y * sqrt(0.5), y)
    length = 2 * (n + (kind == 1) * (1 if is_sine else -1))
    return views.copy(swap_last(y * length**-power if power else y, axis))


def _along(
    name: str, x: Node, kind: int, n: int | None, axis: int, norm: str | None, orthogonalize: Any
) -> Node:
    axis, is_sine = as_axis(name, axis, x.shape), "dst" in name
    n = x.shape[axis] if n is None else index(n)
    if kind not in (1, 2, 3, 4):
        raise ValueError(f"{name}: type is {kind!r}; use 1, 2, 3 or 4")
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"{name}: norm is {norm!r}; use 'backward', 'ortho' or 'forward'")
    if n < 1:
        raise ShapeError(f"{name}: cannot transform {n} points; ask for at least 1")
    if (n, kind, is_sine) == (1, 1, False):
        raise RuntimeError(f"{name}: type 1 needs at least 2 points, got 1")
    power = {"ortho": 0.5, "forward": 1.0}.get(norm or "", 0.0)
    if name.startswith("i"):
        kind, power = {2: 3, 3: 2}.get(kind, kind), 1 - power
    is_orthogonal = norm == "ortho" if orthogonalize is None else bool(orthogonalize)
    return _trigonometric(x, is_sine, kind, n, axis, power, is_orthogonal)


def _real_transforms(name: str, about: str) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    def one(
        x: ArrayLike,
        type: int = 2,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> Tensor:
        return wrap(_along(name, _signal(x, workers), type, n, axis, norm, orthogonalize))

    def several(
        x: ArrayLike,
        type: int = 2,
        s: Ints = None,
        axes: Ints = None,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> Tensor:
        y = _signal(x, workers)
        sizes, found = sizes_and_axes(f"{name}n", y.shape, s, axes)
        for n, axis in zip(sizes or [-1] * len(found), found, strict=True):
            y = _along(f"{name}n", y, type, None if n == -1 else n, axis, norm, orthogonalize)
        return wrap(y)

    one.__doc__, several.__doc__ = about, f"`{name}` along several axes, or all."
    return one, several


dct, dctn = _real_transforms("dct", "The discrete cosine transform of type 1, 2, 3 or 4.")
dst, dstn = _real_transforms("dst", "The discrete sine transform of type 1, 2, 3 or 4.")
idct, idctn = _real_transforms("idct", "The inverse of `dct` of the same type.")
idst, idstn = _real_transforms("idst", "The inverse of `dst` of the same type.")

export(globals())
