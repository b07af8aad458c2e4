"""Distances between rows. Each metric reduces terms that are never stored."""

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.distances import power_sums, root
from pyweb_tensor._src.graph.functions.gather import gather
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.reductions import guard, max_, sum_
from pyweb_tensor._src.graph.functions.views import reshape, untracked
from pyweb_tensor._src.graph.node import Node, binary, cast, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.real_functions import sqrt
from pyweb_tensor._src.tensor.handle import node, node_of
from pyweb_tensor._src.tensor.tensor import Tensor, deliver, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.scipy._names import OnlyInScipy, export

__all__ = ["cdist", "pdist"]

# What each metric takes, beside the rows.
_OPTIONS = {
    "braycurtis": {"w"},
    "canberra": {"w"},
    "chebyshev": {"w"},
    "cityblock": {"w"},
    "correlation": {"w"},
    "cosine": {"w"},
    "euclidean": {"w"},
    "hamming": {"w"},
    "jaccard": {"w"},
    "mahalanobis": {"VI"},
    "minkowski": {"p", "w"},
    "seuclidean": {"V"},
    "sqeuclidean": {"w"},
}
_POWERS = {"cityblock": 1.0, "euclidean": 2.0}


def _ratio(top: Node, bottom: Node) -> Node:
    """0 / 0 is 0."""
    return top / where(bottom.equals(0), 1, bottom)


def _measured(a: Node, b: Node, w: Node | None, metric: str, p: float) -> Node:
    u, v = reshape(a, (a.shape[0], 1, a.shape[1])), reshape(b, (1, *b.shape))

    def total(terms: Node) -> Node:
        terms = cast(terms, a.dtype if a.dtype.kind == "f" else dtypes.float32)
        return sum_(terms * w if w else terms, -1, False)

    def unit(x: Node) -> Node:
        if metric == "correlation":
            x = x - reshape(total(x) / total(x.zeros() + 1), (x.shape[0], 1))
        if x.size:  # So that the squares neither overflow nor vanish.
            x = x / max_(abs(untracked(x)), -1, True)
        return x / reshape(sqrt(total(x * x)), (x.shape[0], 1))

    def counted(terms: Node, among: Node) -> Node:
        top, bottom = (cast(total(x), dtypes.float64) for x in (terms, among))
        return _ratio(top, bottom) if metric == "jaccard" else top / bottom

    match metric:
        case "sqeuclidean":
            return power_sums(a, b, 2, w)
        case "minkowski":
            return root(power_sums(a, b, p, w), p)
        case "chebyshev":
            gaps = where(w > 0, abs(u - v), 0) if w else abs(u - v)
            return (max_ if a.shape[1] else sum_)(gaps, -1, False)
        case "canberra":
            return total(_ratio(abs(u - v), abs(u) + abs(v)))
        case "braycurtis":
            return total(abs(u - v)) / total(abs(u + v))
        case "hamming":
            return counted(~u.equals(v), iota(a.shape[1:]) > -1)
        case "jaccard":
            return counted(~u.equals(0).equals(v.equals(0)), ~(u.equals(0) & v.equals(0)))
    # Half the squared distance of unit vectors is one less their product, but does not cancel.
    return power_sums(unit(a), unit(b), 2, w) * 0.5


@composite(2)
def _plain_distances(a: Node, b: Node, metric: str, p: float) -> Node:
    return _measured(a, b, None, metric, p)


def _vector(name: str, what: str, value: Any, rows: Node) -> Node:
    found = cast(node(value), rows.dtype)
    if found.shape != rows.shape[1:] * (2 if what == "VI" else 1):
        raise ShapeError(f"{name}: {what} of shape {found.shape} does not fit rows of {rows.shape}")
    return found


def _distances(name: str, sets: list[Node], metric: Any, options: dict[str, Any]) -> Node:
    """Between each row of the first set and each of the last."""
    if any(len(x.shape) != 2 or x.shape[1] != sets[0].shape[1] for x in sets):
        shapes = " and ".join(str(x.shape) for x in sets)
        raise ShapeError(f"{name}: needs 2-dimensional arrays of equally long rows, got {shapes}")
    if not isinstance(metric, str) or (metric := metric.lower()) not in _OPTIONS:
        raise OnlyInScipy(f"metric {metric!r} is not served; use one of {', '.join(_OPTIONS)}")
    if unknown := options.keys() - _OPTIONS[metric]:
        raise TypeError(f"{name}: metric {metric!r} takes no {', '.join(sorted(unknown))}")
    given = {x.dtype for x in sets}
    if any(dtype.kind == "c" for dtype in given):
        raise OnlyInScipy("complex numbers are not served; take the real part")
    is_narrow = all(dtype.kind == "f" and dtype.itemsize <= 4 for dtype in given)
    is_narrow &= not 2 < float(options.get("p", 2)) < inf  # Such powers soon leave its range.
    is_narrow |= given == {dtypes.bool_} and metric in ("hamming", "jaccard") and not options
    sets = [cast(x, dtypes.float32 if is_narrow else dtypes.float64) for x in sets]
    a, b, p, w = sets[0], sets[-1], float(options.get("p", 2)), None
    if p <= 0:
        raise ValueError(f"{name}: p is {p}, but must be greater than 0")
    if options.get("w") is not None:
        w = _vector(name, "w", options["w"], a)
        w = guard(w, untracked(w) < 0, lambda _: ValueError(f"{name}: a weight is negative"))
    if metric == "seuclidean":
        variances = options.get("V")
        if variances is None:
            variances = pw.concatenate([*map(wrap, sets)]).var(0, ddof=1)
        metric, w = "euclidean", 1 / _vector(name, "V", variances, a)
    if metric == "mahalanobis":
        return _mahalanobis(name, sets, options.get("VI"))
    if metric in _POWERS:
        metric, p = "minkowski", _POWERS[metric]
    elif p == inf:
        metric = "chebyshev"
    return _measured(a, b, w, metric, p) if w else _plain_distances(a, b, metric, p)


def _mahalanobis(name: str, sets: list[Node], inverse: Any) -> Node:
    every = pw.concatenate([*map(wrap, sets)])
    if inverse is None:
        if every.shape[0] <= every.shape[1]:
            raise ValueError(f"{name}: rows of {every.shape} have a singular covariance; pass VI")
        inverse = pw.linalg.inv(pw.atleast_2d(pw.cov(every.T)))
    matrix, middle = wrap(_vector(name, "VI", inverse, sets[0])), every.mean(0)
    a, b = wrap(sets[0]) - middle, wrap(sets[-1]) - middle
    terms = (a[:, None] - b) * ((a @ matrix)[:, None] - b @ matrix)
    return root(node_of(terms.sum(-1)), 2)


@composite(1)
def _above_diagonal(square: Node) -> Node:
    """Counted from the end, the rows before row `r` of the triangle hold `r * (r + 1) / 2`."""
    n = square.shape[0]
    count = n * (n - 1) // 2
    back = count - 1 - iota((count,))

    def before(row: Node) -> Node:
        return binary(ops.RIGHT_SHIFT, row * (row + 1), 1)

    row = cast(sqrt(cast(back, dtypes.float32) * 2), dtypes.int32)  # It is right, or one too many.
    row = where(back < before(row), row - 1, row)
    return gather(square, (n - 2 - row) * n + (n - 1 - (back - before(row))))


def _result(name: str, found: Node, out: Any) -> Tensor:
    if out is not None and (out.shape != found.shape or out.dtype != "float64"):
        raise ValueError(f"{name}: out has to be float64 of shape {found.shape}, got {out.shape}")
    if isinstance(out, np.ndarray) and not out.flags.c_contiguous:
        raise ValueError(f"{name}: out has strides {out.strides}, but has to be C-contiguous")
    return deliver(name, cast(found, dtypes.float64), out)


def cdist(
    XA: ArrayLike,
    XB: ArrayLike,
    metric: str | Callable[..., float] = "euclidean",
    *,
    out: Any = None,
    **kwargs: Any,
) -> Tensor:
    """The distance between each row of `XA` and each of `XB`."""
    return _result("cdist", _distances("cdist", [node(XA), node(XB)], metric, kwargs), out)


def pdist(
    X: ArrayLike,
    metric: str | Callable[..., float] = "euclidean",
    *,
    out: Any = None,
    **kwargs: Any,
) -> Tensor:
    """The distance of each row from each later row, in one vector."""
    return _result("pdist", _above_diagonal(_distances("pdist", [node(X)], metric, kwargs)), out)


export(globals())
