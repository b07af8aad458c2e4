"""Running sums and products. Small integers widen, as they do in `sum`."""

from typing import Any

from pyweb_tensor.core.dtypes import optional_dtype
from pyweb_tensor.core.errors import ShapeError
from pyweb_tensor.core.promotion import promote
from pyweb_tensor.core.shapes import as_axis
from pyweb_tensor.graph import views
from pyweb_tensor.graph.creation import constant
from pyweb_tensor.graph.elementwise import cast, unary, where
from pyweb_tensor.graph.reductions import accumulator
from pyweb_tensor.graph.scans import scan
from pyweb_tensor.handle.pairing import taken_as
from pyweb_tensor.handle.tensor import Tensor, deliver
from pyweb_tensor.ops import elementwise as ops

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "nancumprod", "nancumsum"]


def _running(
    name: str, a: Any, axis: int | None, dtype: Any, out: Any, include_initial: bool = False
) -> Tensor:
    x, is_product = taken_as(a, dtype), name.endswith("prod")
    if name.startswith("cumulative") and axis is None and len(x.shape) > 1:
        raise ShapeError(f"{name}: shape {x.shape} has several axes; pass axis=")
    if name.startswith("nan") and x.dtype.kind in "fc":
        x = where(unary(ops.ISNAN, x), is_product, x)
    if axis is None or not x.shape:
        x = views.flattened(x)
    axis = as_axis(name, axis or 0, x.shape)
    wanted = optional_dtype(dtype) or accumulator(x.dtype)
    if dtype is None and isinstance(out, Tensor):
        wanted = promote(wanted, out.dtype)
    result = scan(ops.MULTIPLY if is_product else ops.ADD, cast(x, wanted), axis)
    if include_initial:
        shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        result = views.concatenate(name, [constant(is_product, result.dtype, shape), result], axis)
    return deliver(name, result, out)


def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
    """The running sum along an axis, or of the flattened tensor."""
    return _running("cumsum", a, axis, dtype, out)


def cumprod(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
    """The running product along an axis, or of the flattened tensor."""
    return _running("cumprod", a, axis, dtype, out)


def nancumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
    """`cumsum`, with NaN counted as zero."""
    return _running("nancumsum", a, axis, dtype, out)


def nancumprod(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
    """`cumprod`, with NaN counted as one."""
    return _running("nancumprod", a, axis, dtype, out)


def cumulative_sum(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Tensor:
    """The running sum along an axis. With `include_initial`, it starts with a zero."""
    return _running("cumulative_sum", x, axis, dtype, out, include_initial)


def cumulative_prod(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Tensor:
    """The running product along an axis. With `include_initial`, it starts with a one."""
    return _running("cumulative_prod", x, axis, dtype, out, include_initial)
