"""PyTorch's Fourier transforms, on `pw.fft`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pyweb_tensor import fft as plain
from pyweb_tensor._src.graph.dtypes import defaults
from pyweb_tensor._src.graph.errors import AxisError, ShapeError
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor.torch._creation import factory
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch._ops.table import Dims, Tensor, as_dims, named, op

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "hfft2", "hfftn", "ifft", "ifft2",
    "ifftn", "ifftshift", "ihfft", "ihfft2", "ihfftn", "irfft", "irfft2", "irfftn", "rfft", "rfft2",
    "rfftfreq", "rfftn",
]  # fmt: skip

_OPPOSITE = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}

Transform = Callable[..., Tensor]


def _transforms(name: str, compute: Transform, what: str) -> tuple[Transform, Transform, Transform]:
    """The ops along one dimension, along two, and along any."""

    def along_any(
        input: Tensor, s: Sequence[int] | None = None, dim: Dims = None, norm: str | None = None
    ) -> Tensor:
        if norm not in _OPPOSITE:
            raise ShapeError(f"{name}: norm is {norm!r}; use 'backward', 'ortho' or 'forward'")
        if not input.ndim:
            raise AxisError(f"{name}: a 0-d tensor has no dimension to transform")
        dims = as_dims(name, [*range(-len(s), 0)] if dim is None and s else dim, input.ndim)
        if s is not None and len(s) != len(dims):
            raise ShapeError(f"{name}: got {len(s)} sizes for the dimensions {dims}")
        return compute(input, s, dims, norm)

    def along_two(
        input: Tensor, s: Sequence[int] | None = None, dim: Dims = (-2, -1), norm: str | None = None
    ) -> Tensor:
        return along_any(input, s, dim, norm)

    def along_one(
        input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None
    ) -> Tensor:
        if n is not None and n < 1:
            raise ShapeError(f"{name}: cannot transform {n} points of shape {input.shape}")
        return along_any(input, None if n is None else (n,), dim, norm)

    return (
        op(named(along_one, name, f"{what}, along one dimension.")),
        op(named(along_two, f"{name}2", f"{what}, along two dimensions.")),
        op(named(along_any, f"{name}n", f"{what}, along some dimensions, or all.")),
    )


def _of_hermitian(x: Tensor, s: Any, dims: Any, norm: str | None) -> Tensor:
    return plain.irfftn(x.conj(), s, dims, _OPPOSITE[norm])


def _to_hermitian(x: Tensor, s: Any, dims: Any, norm: str | None) -> Tensor:
    return plain.rfftn(x, s, dims, _OPPOSITE[norm]).conj()


fft, fft2, fftn = _transforms("fft", plain.fftn, "The discrete Fourier transform")
ifft, ifft2, ifftn = _transforms("ifft", plain.ifftn, "The inverse of `fft`")
rfft, rfft2, rfftn = _transforms("rfft", plain.rfftn, "Half of the transform of real values")
irfft, irfft2, irfftn = _transforms("irfft", plain.irfftn, "The inverse of `rfft`")
hfft, hfft2, hfftn = _transforms("hfft", _of_hermitian, "The transform of a Hermitian signal")
ihfft, ihfft2, ihfftn = _transforms("ihfft", _to_hermitian, "The inverse of `hfft`")


@op
def fftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """A spectrum with its zero frequency moved to the middle."""
    return plain.fftshift(input, as_dims("fftshift", dim, input.ndim))


@op
def ifftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """The inverse of `fftshift`."""
    return plain.ifftshift(input, as_dims("ifftshift", dim, input.ndim))


@factory
def fftfreq(n: int, d: float = 1.0, *, dtype: Any = None) -> Node:
    """The frequencies of `fft`, for `n` samples that are `d` apart."""
    return node_of(plain.fftfreq(n, d, dtype=dtype or defaults.real))


@factory
def rfftfreq(n: int, d: float = 1.0, *, dtype: Any = None) -> Node:
    """The frequencies of `rfft`, for `n` samples that are `d` apart."""
    return node_of(plain.rfftfreq(n, d, dtype=dtype or defaults.real))


__getattr__ = partial(missing, "torch.fft")
