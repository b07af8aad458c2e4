"""Quantiles, weighted means and correlation."""

from collections.abc import Callable
from math import inf, nan, prod
from typing import Any, Literal, overload

import numpy as np

from pyweb_tensor._src.api import elementwise
from pyweb_tensor._src.api.reductions import above_lowest
from pyweb_tensor._src.graph.dtypes import (
    DType,
    float64,
    floating,
    int32,
    optional_dtype,
    real_dtype,
    working,
)
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions import sorting
from pyweb_tensor._src.graph.functions.elementwise import clip, relu
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.reductions import guard, sum_
from pyweb_tensor._src.graph.functions.scans import scan
from pyweb_tensor._src.graph.functions.views import (
    broadcast_to,
    concatenate,
    permuted,
    reshape,
    view_of,
)
from pyweb_tensor._src.graph.node import (
    Node,
    binary,
    cast,
    conjugate,
    constant,
    floating_dtype,
    imag,
    nominal_dtype,
    real,
    refuse_tracked,
    unary,
    where,
)
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import Shape, as_axes
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.tensor.handle import node, to_node
from pyweb_tensor._src.tensor.pairing import beside, paired, taken_as
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor, deliver, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike, Axes, DTypeLike

# Medians and quantiles, found by sorting. `overwrite_input` is allowed, and never needed.

# Where quantile `q` of `n` sorted values lies. `xp` is NumPy or, where only the device knows `n`,
# this library's elementwise functions.
_Position = Callable[[Any, Any, Any], Any]


def _plotting_position(alpha: float, beta: float) -> _Position:
    return lambda xp, n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


_DISCRETE: dict[str, _Position] = {
    "lower": lambda xp, n, q: xp.floor((n - 1) * q),
    "higher": lambda xp, n, q: xp.ceil((n - 1) * q),
    "nearest": lambda xp, n, q: xp.rint((n - 1) * q),
    "inverted_cdf": lambda xp, n, q: xp.ceil(n * q - 1),
    "closest_observation": lambda xp, n, q: xp.rint(n * q) - 1,
}
_METHODS: dict[str, _Position] = {
    "linear": lambda xp, n, q: (n - 1) * q,
    "midpoint": lambda xp, n, q: (xp.floor((n - 1) * q) + xp.ceil((n - 1) * q)) * 0.5,
    "averaged_inverted_cdf": lambda xp, n, q: (xp.floor(n * q) + xp.ceil(n * q - 1)) * 0.5,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(1 / 2, 1 / 2),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
    **_DISCRETE,
}


def _laid_along(name: str, weights: Node, axis: Any, shape: Shape) -> Node:
    """Weights for all of `shape`, or for just the reduced axes, made ready to broadcast."""
    if weights.shape == shape:
        return weights
    if axis is None:
        raise TypeError(f"{name}: weights of shape {weights.shape} need an axis of {shape}")
    axes = as_axes(name, axis, shape)
    if weights.shape != tuple(shape[dim] for dim in axes):
        raise ShapeError(f"{name}: weights of shape {weights.shape} miss axes {axes} of {shape}")
    in_order = dense(weights.shape).permute([axes.index(dim) for dim in sorted(axes)])
    laid = tuple(size if dim in axes else 1 for dim, size in enumerate(shape))
    return reshape(view_of(weights, in_order), laid)


def _rows(name: str, x: Node, axis: Axes, keepdims: bool) -> tuple[Node, Shape]:
    """A matrix with the values of each result in a row, and the shape of the results."""
    axes = as_axes(name, axis, x.shape)
    kept = [dim for dim in range(len(x.shape)) if dim not in axes]
    full = tuple(1 if dim in axes else size for dim, size in enumerate(x.shape))
    shape = full if keepdims else tuple(x.shape[dim] for dim in kept)
    if not x.size:
        return constant(nan, floating(nominal_dtype(x)), (prod(shape), 1), x.device), shape
    moved = permuted(x, [*kept, *axes])
    return reshape(moved, (prod(shape), x.size // prod(shape))), shape


def _known_counts(name: str, rows: Node) -> Node | None:
    """How many values of each row are not NaN, for a function that leaves out the others."""
    if not name.startswith("nan") or rows.dtype.kind not in "fc":
        return None
    return sum_(unary(ops.INVERT, unary(ops.ISNAN, rows)), -1, True, int32)


@composite(2)
def _spoiled_by_nan(rows: Node, found: Node) -> Node:
    if rows.dtype.kind not in "fc":
        return found
    last = sorting.pick_in_rows(rows, constant(rows.shape[1] - 1, int32))
    return where(unary(ops.ISNAN, last), cast(last, found.dtype), found)


def _median(name: str, x: Any, axis: Axes, out: Any, keepdims: bool) -> Tensor:
    rows, shape = _rows(name, node(x), axis, keepdims)
    dtype, rows = floating(nominal_dtype(rows)), sorting.sort(rows)
    counts = _known_counts(name, rows)
    found = _middle(rows, counts or constant(rows.shape[1], int32), dtype)
    return deliver(name, reshape(found if counts else _spoiled_by_nan(rows, found), shape), out)


@composite(2)
def _middle(rows: Node, count: Node, dtype: DType) -> Node:
    """Of the first `count` in each sorted row."""
    lower = binary(ops.RIGHT_SHIFT, relu(binary(ops.SUBTRACT, count, 1)), 1)
    upper = binary(ops.RIGHT_SHIFT, count, 1)
    low, high = (cast(sorting.pick_in_rows(rows, at), working(dtype)) for at in (lower, upper))
    halfway = binary(ops.MULTIPLY, binary(ops.ADD, low, high), 0.5)
    return cast(where(binary(ops.EQUAL, lower, upper), low, halfway), dtype)


@composite(4)
def _interpolated(rows: Node, lower: Node, upper: Node, share: Node, dtype: DType) -> Node:
    """From the nearer end, which keeps the results in order."""
    low, high = (cast(sorting.pick_in_rows(rows, at), share.dtype) for at in (lower, upper))
    step = high - low
    return cast(where(share < 0.5, low + step * share, high - step * (1 - share)), dtype)


def _on_device(x: Any, dtype: DType) -> Node:
    """A single number is a constant, which needs no upload."""
    if isinstance(x, np.ndarray) and x.size == 1:
        return constant(x.astype(dtype.dtype).item(), dtype)
    return to_node(x, dtype)


def _at_fractions(name: str, rows: Node, fractions: Any, method: str) -> Node:
    """Positions are float64, since float32 would pick the wrong element of a long row."""
    rows = sorting.sort(rows)
    counts = _known_counts(name, rows)
    xp, n = (elementwise, wrap(cast(counts, float64))) if counts else (np, rows.shape[1])
    position = xp.maximum(xp.minimum(_METHODS[method](xp, n, fractions), n - 1), 0)
    lower = xp.floor(position)
    if method in _DISCRETE:
        found = sorting.pick_in_rows(rows, _on_device(lower, int32))
    else:
        upper = xp.maximum(xp.minimum(lower + 1, n - 1), 0)
        dtype = floating(nominal_dtype(rows))
        share = _on_device(position - lower, working(dtype))
        found = _interpolated(
            rows, _on_device(lower, int32), _on_device(upper, int32), share, dtype
        )
    return found if counts else _spoiled_by_nan(rows, found)


def _by_weight(name: str, rows: Node, weights: Node, fractions: Any) -> Node:
    """The first value of each row at which the weights so far reach a fraction of them all."""
    order = sorting.argsort(rows)
    rows, shares = (sorting.pick_in_rows(x, order) for x in (rows, cast(weights, float64)))
    counts = _known_counts(name, rows)
    if counts:
        shares = where(unary(ops.ISNAN, rows), 0, shares)
    reached = wrap(scan(ops.ADD, shares, 1))
    total = reached[:, -1:]
    is_short = (reached / total < wrap(to_node(fractions, float64))) | (reached == 0)
    position = clip(sum_(node(is_short), -1, True, int32), None, rows.shape[1] - 1)
    found = sorting.pick_in_rows(rows, position)
    is_usable = (total > 0) & (total < inf) & (wrap(weights) >= 0).all(1, keepdims=True)
    if counts:
        is_usable = is_usable | (wrap(counts) == 0)
    return guard(
        found if counts else _spoiled_by_nan(rows, found),
        node(~is_usable),
        lambda _: ValueError(f"{name}: weights have to be finite, not negative, and not all zero"),
    )


def _quantile(
    name: str, x: Any, q: Any, axis: Axes, out: Any, method: str, keepdims: bool, weights: Any
) -> Tensor:
    values, whole = node(x), 100 if name.endswith("percentile") else 1
    if values.dtype.kind == "c":
        raise DTypeError(f"{name} is not defined for {values.dtype}; use abs() or .real first")
    if method not in _METHODS:
        raise ValueError(f"{name}: method has to be one of {', '.join(_METHODS)}, got {method!r}")
    if weights is not None and method != "inverted_cdf":
        raise ValueError(f"{name}: weights need method='inverted_cdf', got {method!r}")
    if isinstance(q, Tensor):
        refuse_tracked(f"{name}, which reads q,", node(q))
    wanted = np.asarray(q)
    if not np.all((wanted >= 0) & (wanted <= whole)):
        raise ValueError(f"{name}: q has to be in the range [0, {whole}], got {wanted}")
    if method == "linear" and whole == 1 and wanted.dtype.kind != "f":
        method = "lower"  # As in NumPy, the integers 0 and 1 give the ends themselves.
    fractions = wanted.astype(np.float64).reshape(-1, 1, 1) / whole
    rows, shape = _rows(name, values, axis, keepdims)
    if weights is None or not values.size:
        found = _at_fractions(name, rows, fractions, method)
    else:
        shares = broadcast_to(
            _laid_along(name, beside(weights, float64), axis, values.shape), values.shape
        )
        found = _by_weight(name, rows, _rows(name, shares, axis, keepdims)[0], fractions)
    return deliver(name, reshape(found, wanted.shape + shape), out)


def median(
    a: ArrayLike,
    axis: Axes = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tensor:
    """The middle value, or the mean of the middle two; NaN if any is."""
    return _median("median", a, axis, out, keepdims)


def nanmedian(
    a: ArrayLike,
    axis: Axes = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tensor:
    """The median of the values that are not NaN."""
    return _median("nanmedian", a, axis, out, keepdims)


def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
) -> Tensor:
    """The value that a fraction `q` of the values lie below, by any of NumPy's methods.

    The axes of `q` come first in the result. A `q` that is a tensor is read to the host.
    `weights` need the method "inverted_cdf".
    """
    return _quantile("quantile", a, q, axis, out, method, keepdims, weights)


def percentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
) -> Tensor:
    """`quantile`, with `q` from 0 to 100."""
    return _quantile("percentile", a, q, axis, out, method, keepdims, weights)


def nanquantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
) -> Tensor:
    """`quantile` of the values that are not NaN."""
    return _quantile("nanquantile", a, q, axis, out, method, keepdims, weights)


def nanpercentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
) -> Tensor:
    """`percentile` of the values that are not NaN."""
    return _quantile("nanpercentile", a, q, axis, out, method, keepdims, weights)


# Weighted means, covariance and correlation.


@overload
def average(
    a: ArrayLike, axis: Axes = ..., weights: ArrayLike | None = ..., returned: Literal[False] = ...,
    *, keepdims: bool = ...,
) -> Tensor: ...  # fmt: skip
@overload
def average(
    a: ArrayLike, axis: Axes = ..., weights: ArrayLike | None = ..., returned: bool = ..., *,
    keepdims: bool = ...,
) -> tuple[Tensor, Tensor]: ...  # fmt: skip
def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The weighted mean; if `returned`, with the sum of the weights.

    If they sum to zero, reading the mean raises `ZeroDivisionError`.
    """
    if weights is None:
        values = as_tensor(a)
        mean = values.mean(axis, keepdims=keepdims)
        total = wrap(to_node(values.size / max(mean.size, 1), mean.dtype)) if returned else mean
    else:
        values, shares = map(wrap, paired(a, weights))
        dtype = floating_dtype(node(values), node(shares), is_quotient=True)
        shares = wrap(_laid_along("average", node(shares), axis, values.shape))
        shares = shares.astype(working(dtype))
        total = shares.sum(axis, keepdims=keepdims)
        ratio = (values * shares).sum(axis, keepdims=keepdims) / total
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
    result = optional_dtype(dtype) or floating_dtype(parts[0], parts[-1], is_quotient=True)
    if result.kind not in "fc":
        raise DTypeError(f"cov: dtype has to be a float, got {result}; convert the result")
    rows = [
        cast(above_lowest(node(_variables(wrap(part), rowvar)), 1), working(result))
        for part in parts
    ]
    return wrap(rows[0] if y is None else concatenate("cov", rows, 0)), result


def _covariance(data: Tensor, ddof: float, fweights: Any, aweights: Any) -> Tensor:
    if fweights is None and aweights is None:
        weighted = centered = data - data.mean(1, keepdims=True)
        freedom: float | Tensor = max(data.shape[1] - ddof, 0)
    else:
        repeats = 1 if fweights is None else _weights("fweights", fweights, data)
        trust = 1 if aweights is None else _weights("aweights", aweights, data)
        weights = as_tensor(repeats * trust)
        mean = average(data, 1, weights, keepdims=True)
        centered = data - mean
        weighted, total = centered * weights, weights.sum()
        freedom = (total - ddof * (weights * trust).sum() / total).maximum(0)
    products: Tensor = centered @ wrap(conjugate(node(weighted))).T
    return products / freedom


def _squeezed(matrix: Tensor, dtype: DType) -> Tensor:
    return (matrix.reshape(()) if matrix.size == 1 else matrix).astype(dtype)


def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The covariance matrix of the rows of `m` and `y`, or of their columns unless `rowvar`."""
    ddof = int(not bias) if ddof is None else ddof
    data, dtype = _observations(m, y, rowvar, dtype)
    return _squeezed(_covariance(data, ddof, fweights, aweights), dtype)


def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Pearson's correlation coefficients, of the variables that `cov` would take."""
    data, dtype = _observations(x, y, rowvar, dtype)
    # Scale does not change the result, and squares of very large or small values leave the range.
    data = data - data.mean(1, keepdims=True)
    data = data / abs(data).max(1, keepdims=True, initial=0)
    matrix = data @ wrap(conjugate(node(data))).T
    count = len(matrix)
    deviation = wrap(unary(ops.SQRT, real(view_of(node(matrix), View((count,), (count + 1,))))))
    ratio = node(matrix / deviation.reshape(count, 1) / deviation)
    limited = clip(real(ratio), -1, 1)
    if ratio.dtype.kind == "c":
        limited = binary(ops.COMPLEX, limited, clip(imag(ratio), -1, 1))
    return _squeezed(wrap(limited), dtype)
