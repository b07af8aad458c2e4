"""Weighted means, covariance and correlation."""

from typing import Any

from pyweb_tensor.api import statistical
from pyweb_tensor.core.dtypes import DType, floating, optional_dtype, real_dtype, working
from pyweb_tensor.core.errors import DTypeError, ShapeError
from pyweb_tensor.core.promotion import promote
from pyweb_tensor.core.view import View
from pyweb_tensor.graph.elementwise import binary, cast, clip, conjugate, imag, real, unary
from pyweb_tensor.graph.guarded import guard
from pyweb_tensor.graph.moments import above_lowest, laid_along
from pyweb_tensor.graph.views import broadcast_to, concatenate, view_of
from pyweb_tensor.handle.base import node
from pyweb_tensor.handle.pairing import beside, paired, taken_as
from pyweb_tensor.handle.tensor import Axes, Tensor, as_tensor, deliver, wrap
from pyweb_tensor.ops import elementwise as ops

__all__ = ["average", "corrcoef", "cov"]


def average(
    a: Any,
    axis: Axes = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The weighted mean; if `returned`, with the sum of the weights.

    If they sum to zero, reading the mean raises `ZeroDivisionError`.
    """
    if weights is None:
        values = as_tensor(a)
        mean = statistical.mean(values, axis, keepdims=keepdims)
        total = as_tensor(mean.dtype(values.size / max(mean.size, 1))) if returned else mean
    else:
        values, shares = map(wrap, paired(a, weights))
        dtype = floating(promote(values.dtype, shares.dtype))
        shares = wrap(laid_along("average", node(shares), axis, values.shape))
        shares = shares.astype(working(dtype))
        total = statistical.sum(shares, axis, keepdims=keepdims)
        ratio = statistical.sum(values * shares, axis, keepdims=keepdims) / total
        error = ZeroDivisionError("average: the weights sum to zero")
        mean = wrap(guard(node(ratio.astype(dtype)), node(total == 0), lambda _: error))
        total = total.astype(dtype)
    if not returned:
        return mean
    return mean, deliver("average", broadcast_to(node(total), mean.shape), None)


def _variables(x: Tensor, rowvar: bool) -> Tensor:
    """A matrix with a variable in each row."""
    if x.ndim > 2:
        raise ShapeError(f"cov: needs one or two axes, but the shape is {x.shape}")
    return x.reshape(1, x.size) if x.ndim < 2 else x if rowvar else x.T


def _weights(name: str, given: Any, data: Tensor) -> Tensor:
    weights = wrap(beside(given, data.dtype))
    if weights.shape != data.shape[1:]:
        raise ShapeError(f"cov: {name} has shape {weights.shape}, for {data.shape[1]} observations")
    faults, wanted = weights < 0, "numbers"
    if name == "fweights":
        faults, wanted = faults | (weights != weights.floor()), "whole numbers"
    error = ValueError(f"cov: {name} have to be {wanted} that are not negative")
    return wrap(guard(node(weights), node(faults), lambda _: error)).astype(real_dtype(data.dtype))


def _observations(x: Any, y: Any, rowvar: bool, dtype: Any) -> tuple[Tensor, DType]:
    """All the variables as rows at working precision, and the dtype that results should have."""
    x, y = (v if v is None or dtype is None else wrap(taken_as(v, dtype)) for v in (x, y))
    parts = (node(x),) if y is None else paired(x, y)
    result = optional_dtype(dtype) or floating(promote(parts[0].dtype, parts[-1].dtype))
    if result.kind not in "fc":
        raise DTypeError(f"cov: dtype has to be a float, got {result}; convert the result")
    rows = [
        cast(above_lowest(node(_variables(wrap(part), rowvar)), 1), working(result))
        for part in parts
    ]
    return wrap(rows[0] if y is None else concatenate("cov", rows, 0)), result


def _covariance(data: Tensor, ddof: float, fweights: Any, aweights: Any) -> Tensor:
    if fweights is None and aweights is None:
        weighted = centered = data - statistical.mean(data, 1, keepdims=True)
        freedom: float | Tensor = max(data.shape[1] - ddof, 0)
    else:
        repeats = 1 if fweights is None else _weights("fweights", fweights, data)
        trust = 1 if aweights is None else _weights("aweights", aweights, data)
        weights = repeats * trust
        mean = average(data, 1, weights, keepdims=True)
        centered = data - mean
        weighted, total = centered * weights, statistical.sum(weights)
        freedom = (total - ddof * statistical.sum(weights * trust) / total).maximum(0)
    products: Tensor = centered @ wrap(conjugate(node(weighted))).T
    return products / freedom


def _squeezed(matrix: Tensor, dtype: DType) -> Tensor:
    return (matrix.reshape(()) if matrix.size == 1 else matrix).astype(dtype)


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Tensor:
    """The covariance matrix of the rows of `m` and `y`, or of their columns unless `rowvar`."""
    lost = int(not bias) if ddof is None else ddof
    data, dtype = _observations(m, y, rowvar, dtype)
    return _squeezed(_covariance(data, lost, fweights, aweights), dtype)


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Tensor:
    """Pearson's correlation coefficients, of the variables that `cov` would take."""
    data, dtype = _observations(x, y, rowvar, dtype)
    # Scale does not change the result, and squares of very large or small values leave the range.
    data = data - statistical.mean(data, 1, keepdims=True)
    data = data / statistical.max(abs(data), 1, keepdims=True, initial=0)
    matrix = data @ wrap(conjugate(node(data))).T
    count = len(matrix)
    spread = wrap(unary(ops.SQRT, real(view_of(node(matrix), View((count,), (count + 1,))))))
    ratio = node(matrix / spread.reshape(count, 1) / spread)
    limited = clip(real(ratio), -1, 1)
    if ratio.dtype.kind == "c":
        limited = binary(ops.COMPLEX, limited, clip(imag(ratio), -1, 1))
    return _squeezed(wrap(limited), dtype)
