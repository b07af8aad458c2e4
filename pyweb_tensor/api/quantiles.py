"""Medians and quantiles, found by sorting. `overwrite_input` is allowed, and never needed."""

from collections.abc import Callable
from math import inf, nan, prod
from typing import Any

import numpy as np

from pyweb_tensor.core.dtypes import float64, floating, int32, working
from pyweb_tensor.core.errors import DTypeError
from pyweb_tensor.core.namespace import namespace
from pyweb_tensor.core.node import Node, refuse_tracked
from pyweb_tensor.core.shapes import Shape, as_axes
from pyweb_tensor.graph import reductions, sorting
from pyweb_tensor.graph.creation import constant
from pyweb_tensor.graph.elementwise import binary, cast, clip, relu, unary, where
from pyweb_tensor.graph.guarded import guard
from pyweb_tensor.graph.moments import laid_along
from pyweb_tensor.graph.scans import scan
from pyweb_tensor.graph.views import broadcast_to, permuted, reshape
from pyweb_tensor.handle.base import node, to_node
from pyweb_tensor.handle.pairing import beside
from pyweb_tensor.handle.tensor import Axes, Tensor, deliver, wrap
from pyweb_tensor.ops import elementwise as ops

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

# Where quantile `q` of `n` sorted values lies. `xp` is NumPy, or this library where only the
# device knows `n`.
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


def _rows(name: str, x: Node, axis: Axes, keepdims: bool) -> tuple[Node, Shape]:
    """A matrix with the values of each result in a row, and the shape of the results."""
    axes = as_axes(name, axis, x.shape)
    kept = [dim for dim in range(len(x.shape)) if dim not in axes]
    full = tuple(1 if dim in axes else size for dim, size in enumerate(x.shape))
    shape = full if keepdims else tuple(x.shape[dim] for dim in kept)
    if not x.size:
        return constant(nan, floating(x.dtype), (prod(shape), 1), x.device), shape
    moved = permuted(x, [*kept, *axes])
    return reshape(moved, (prod(shape), x.size // prod(shape))), shape


def _known_counts(name: str, rows: Node) -> Node | None:
    """How many values of each row are not NaN, for a function that leaves out the others."""
    if not name.startswith("nan") or rows.dtype.kind not in "fc":
        return None
    return reductions.sum_(unary(ops.INVERT, unary(ops.ISNAN, rows)), -1, True, int32)


def _spoiled_by_nan(rows: Node, found: Node) -> Node:
    if rows.dtype.kind not in "fc":
        return found
    last = sorting.pick_in_rows(rows, constant(rows.shape[1] - 1, int32))
    return where(unary(ops.ISNAN, last), cast(last, found.dtype), found)


def _median(name: str, x: Any, axis: Axes, out: Any, keepdims: bool) -> Tensor:
    rows, shape = _rows(name, node(x), axis, keepdims)
    rows = sorting.sort(rows)
    dtype = floating(rows.dtype)
    counts = _known_counts(name, rows)
    count = counts or constant(rows.shape[1], int32)
    lower = binary(ops.RIGHT_SHIFT, relu(binary(ops.SUBTRACT, count, 1)), 1)
    upper = binary(ops.RIGHT_SHIFT, count, 1)
    low, high = (cast(sorting.pick_in_rows(rows, at), working(dtype)) for at in (lower, upper))
    halfway = binary(ops.MULTIPLY, binary(ops.ADD, low, high), 0.5)
    found = cast(where(binary(ops.EQUAL, lower, upper), low, halfway), dtype)
    return deliver(name, reshape(found if counts else _spoiled_by_nan(rows, found), shape), out)


def _interpolated(rows: Node, lower: Any, upper: Any, weight: Any) -> Node:
    """From the nearer end, which keeps the results in order."""
    dtype = working(floating(rows.dtype))
    low, high = (
        wrap(cast(sorting.pick_in_rows(rows, to_node(at, int32)), dtype)) for at in (lower, upper)
    )
    share, step = wrap(to_node(weight, dtype)), high - low
    found = where(node(share < 0.5), node(low + step * share), node(high - step * (1 - share)))
    return cast(found, floating(rows.dtype))


def _at_fractions(name: str, rows: Node, fractions: Any, method: str) -> Node:
    """Positions are float64, since float32 would pick the wrong element of a long row."""
    rows = sorting.sort(rows)
    counts = _known_counts(name, rows)
    xp, n = (namespace(), wrap(cast(counts, float64))) if counts else (np, rows.shape[1])
    position = xp.maximum(xp.minimum(_METHODS[method](xp, n, fractions), n - 1), 0)
    lower = xp.floor(position)
    if method in _DISCRETE:
        found = sorting.pick_in_rows(rows, to_node(lower, int32))
    else:
        upper = xp.maximum(xp.minimum(lower + 1, n - 1), 0)
        found = _interpolated(rows, lower, upper, position - lower)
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
    position = clip(reductions.sum_(node(is_short), -1, True, int32), None, rows.shape[1] - 1)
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
            laid_along(name, beside(weights, float64), axis, values.shape), values.shape
        )
        found = _by_weight(name, rows, _rows(name, shares, axis, keepdims)[0], fractions)
    return deliver(name, reshape(found, wanted.shape + shape), out)


def median(
    a: Any,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tensor:
    """The middle value, or the mean of the middle two; NaN if any is."""
    return _median("median", a, axis, out, keepdims)


def nanmedian(
    a: Any,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tensor:
    """The median of the values that are not NaN."""
    return _median("nanmedian", a, axis, out, keepdims)


def quantile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Tensor:
    """The value that a fraction `q` of the values lie below, by any of NumPy's methods.

    The axes of `q` come first in the result. A `q` that is a tensor is read to the host.
    `weights` need the method "inverted_cdf".
    """
    return _quantile("quantile", a, q, axis, out, method, keepdims, weights)


def percentile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Tensor:
    """`quantile`, with `q` from 0 to 100."""
    return _quantile("percentile", a, q, axis, out, method, keepdims, weights)


def nanquantile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Tensor:
    """`quantile` of the values that are not NaN."""
    return _quantile("nanquantile", a, q, axis, out, method, keepdims, weights)


def nanpercentile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Tensor:
    """`percentile` of the values that are not NaN."""
    return _quantile("nanpercentile", a, q, axis, out, method, keepdims, weights)
