"""The frequencies of a spectrum's terms, and their order."""

from operator import index
from typing import Any

from pyweb_tensor.api.creation import Place
from pyweb_tensor.core import dtypes
from pyweb_tensor.core.errors import DTypeError
from pyweb_tensor.core.namespace import namespace
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.shapes import as_axis, as_ints
from pyweb_tensor.graph.creation import iota
from pyweb_tensor.graph.elementwise import binary, cast, where
from pyweb_tensor.handle.base import operand
from pyweb_tensor.handle.device import backend_for
from pyweb_tensor.handle.dialects import keeps_dialect
from pyweb_tensor.handle.tensor import Tensor, as_tensor, wrap
from pyweb_tensor.ops import elementwise as ops


@keeps_dialect
def fftfreq(n: int, d: Any = 1.0, device: Place = None, *, dtype: Any = None) -> Tensor:
    """The frequency of each term of `fft`, for `n` samples that are `d` apart."""
    n = _length("fftfreq", n)
    k = iota((n,), backend_for(device))
    cycles = where(binary(ops.LESS, k, (n + 1) // 2), k, binary(ops.SUBTRACT, k, n))
    return _per_unit("fftfreq", cycles, n, d, dtype)


@keeps_dialect
def rfftfreq(n: int, d: Any = 1.0, device: Place = None, *, dtype: Any = None) -> Tensor:
    """The frequency of each term of `rfft`, for `n` samples that are `d` apart."""
    n = _length("rfftfreq", n)
    return _per_unit("rfftfreq", iota((n // 2 + 1,), backend_for(device)), n, d, dtype)


@keeps_dialect
def fftshift(x: Any, axes: Any = None) -> Tensor:
    """A spectrum with its zero frequency moved to the middle of `axes`, or of every axis."""
    return _shifted("fftshift", as_tensor(x), axes, 1)


@keeps_dialect
def ifftshift(x: Any, axes: Any = None) -> Tensor:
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
        duration = binary(ops.MULTIPLY, cast(spacing, working), n)
    else:
        duration = cast(n * spacing, working)
    return wrap(cast(binary(ops.DIVIDE, cast(cycles, working), duration), result))


def _shifted(name: str, x: Tensor, axes: Any, sign: int) -> Tensor:
    listed = range(x.ndim) if axes is None else as_ints(name, axes)
    found = tuple(as_axis(name, axis, x.shape) for axis in listed)
    if not found:
        return x.copy()
    rolled: Tensor = namespace().roll(x, tuple(sign * (x.shape[at] // 2) for at in found), found)
    return rolled
