"""Counting values in bins.

Edges are laid out on the host. So a call blocks to read the least and the largest value, unless
`range` or the edges are given, and to read edges that were computed on the device.
"""

import math
from operator import index
from typing import Any

import numpy as np

from pyweb_tensor._src.api.statistics import percentile
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import DTypeError, NotForDevice, ShapeError
from pyweb_tensor._src.graph.functions import reductions, views
from pyweb_tensor._src.graph.functions.creation import check_size, stored
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.scatter import accumulate_at
from pyweb_tensor._src.graph.functions.sorting import search
from pyweb_tensor._src.graph.node import (
    Node,
    binary,
    cast,
    constant,
    nominal_dtype,
    refuse_tracked,
    where,
)
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.symbolic import fixed
from pyweb_tensor._src.runtime.eager import extremes, fetch
from pyweb_tensor._src.tensor.handle import Handle, node, to_node
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike

_RULES = ("auto", "doane", "fd", "rice", "scott", "sqrt", "sturges")


def _bins_of(x: Node, edges: dtypes.Array) -> Node:
    """Each value's bin: -1 below the first, and the number of bins above the last or for NaN.

    The edges are first moved to values that the dtype of `x` has, so a comparison is exact
    without a wider type.
    """
    if x.dtype.kind == "f":
        x = cast(x, dtypes.working(x.dtype))
        starts = _float_starts(edges, x.dtype)
    else:
        x = cast(x, dtypes.int32) if x.dtype.itemsize < 4 else x
        starts = _integer_starts(edges, x.dtype)
    return binary(ops.SUBTRACT, search(stored(starts), x, "right"), 1)


def _cells_of(coordinates: list[Node], all_edges: list[dtypes.Array]) -> Node:
    """Each point's flat position in a grid of bins, or -1 outside it."""
    cells = constant(0, dtypes.int32)
    for x, edges in zip(coordinates, all_edges, strict=True):
        cells = _subdivided(cells, _bins_of(x, edges), len(edges) - 1)
    return cells


@composite(2)
def _subdivided(cells: Node, bins: Node, count: int) -> Node:
    return where((cells > -1) & (bins > -1) & (bins < count), cells * count + bins, -1)


def _float_starts(edges: dtypes.Array, dtype: dtypes.DType) -> dtypes.Array:
    """The least value in each bin, and then the least beyond the last bin."""
    with np.errstate(over="ignore"):
        starts = edges.astype(dtype.dtype)
        is_short = starts < edges
        is_short[-1] = starts[-1] <= edges[-1]
        starts[is_short] = np.nextafter(starts[is_short], np.inf)
    if edges[-1] == np.inf:
        starts[-1] = np.nan  # The one value that sorts later.
    return starts


def _integer_starts(edges: dtypes.Array, dtype: dtypes.DType) -> dtypes.Array:
    """As for floats, less those that no value of the dtype reaches."""
    low, high = dtypes.INT_RANGE[dtype]
    *inner, last = (min(max(edge, low - 1), high + 1) for edge in edges.tolist())
    starts = [*map(math.ceil, inner), math.floor(last) + 1]
    return np.array([max(start, low) for start in starts if start <= high], dtype.dtype)


def _totals(bins: Node, count: int, weights: Node | None) -> Node:
    """For each of `count` bins, the sum of its weights, or else how many values it has as int32."""
    amounts = weights or constant(1, dtypes.int32)
    check_size((count,), amounts.dtype.itemsize, bins.device)
    return accumulate_at(ops.ADD, constant(0, amounts.dtype, (count,), bins.device), bins, amounts)


def _bin_weights(name: str, weights: Any, x: Node) -> Node | None:
    if weights is None:
        return None
    found = node(weights)
    if found.shape != x.shape:
        raise ShapeError(f"{name}: the weights have shape {found.shape}, and the values {x.shape}")
    return found


def _as_floats(x: Node) -> Node:
    return cast(x, dtypes.working(dtypes.floating(nominal_dtype(x))))


def _float_totals(bins: Node, count: int, weights: Node | None) -> Node:
    """`_totals` as floats. Integers are added up exactly, and rounded once."""
    if weights is None:
        return _as_floats(_totals(bins, count, None))
    dtype = dtypes.promote(dtypes.floating(nominal_dtype(weights)), dtypes.defaults.real)
    inside = dtype if weights.dtype.kind in "fc" or dtype is dtypes.float64 else dtypes.int64
    return cast(_totals(bins, count, cast(weights, inside)), dtype)


def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> Tensor:
    """How often each integer from 0 to the largest occurs, or the sum of its weights."""
    values = node(x)
    if len(values.shape) != 1:
        raise ShapeError(f"bincount: the values have to be 1-D, got shape {values.shape}")
    if values.dtype.kind not in "biu" and values.size:
        raise DTypeError(f"bincount: the values have to be integers, got {values.dtype}")
    amounts, ends = _bin_weights("bincount", weights, values), extremes(values).tolist()
    if (least := min([*ends, index(minlength)])) < 0:
        raise ValueError(f"bincount: neither a value nor minlength can be negative, got {least}")
    count = max(max(ends, default=-1) + 1, index(minlength))
    found = (_float_totals if amounts else _totals)(cast(values, dtypes.int32), count, amounts)
    return wrap(found if amounts else cast(found, dtypes.defaults.integer))


def _on_host(x: Any) -> Any:
    if isinstance(x, Handle):
        refuse_tracked("a histogram, which reads its bins and range,", node(x))
        return fetch(node(x))[()]
    return [_on_host(item) for item in x] if isinstance(x, (list, tuple)) else fixed(x)


def _real(name: str, a: Any) -> Node:
    x = node(a)
    if x.dtype.kind == "c":
        raise DTypeError(f"{name} is not defined for {x.dtype}; use abs() or .real first")
    return cast(x, dtypes.int32) if x.dtype.kind == "b" else x


def _outline(x: Node, bins: Any, limits: Any) -> dtypes.Array:
    """As much of the values as NumPy needs to lay out edges: their extremes, or only the dtype."""
    is_needed = limits is None and not np.ndim(bins)
    return extremes(x if is_needed else constant(0, x.dtype, (0,)))


def _edges(name: str, x: Node, bins: Any, limits: Any, is_weighted: bool) -> dtypes.Array:
    bins, limits = _on_host(bins), _on_host(limits)
    outline = _outline(x, bins, limits)
    if isinstance(bins, str):
        if bins == "stone":
            raise NotForDevice(
                f"{name}: only NumPy has bins='stone', which takes no gradient or jit"
            )
        if bins not in _RULES:
            raise ValueError(f"{name}: bins has to be a number, edges or in {_RULES}, got {bins!r}")
        if is_weighted:
            raise TypeError(f"{name}: bins={bins!r} cannot take weights; pass a number of bins")
        low, high = np.histogram_bin_edges(outline, 1, limits).tolist()
        values = wrap(x).reshape(-1)
        if limits is not None:
            values = values[(values >= low) & (values <= high)]
        width = _width(bins, wrap(_as_floats(node(values)))) if values.size else 0
        width = max(width, 1) if width and x.dtype.kind != "f" else width
        bins = math.ceil((high - low) / width * (1 - 2**-50)) if width else 1
    return _checked(name, np.histogram_bin_edges(outline, bins, limits))


def _checked(name: str, edges: dtypes.Array) -> dtypes.Array:
    if not edges.size or edges.dtype.kind not in "biuf" or np.isnan(edges).any():
        raise ValueError(f"{name}: the edges have to be real numbers that rise, got {edges}")
    return edges


def _width(rule: str, x: Tensor) -> float:
    """The width of a bin by one of NumPy's rules, or zero if the values give none."""
    least, most = extremes(node(x)).tolist()
    extent: float = most - least
    count = x.size
    if rule == "auto":
        return min(max(_width("fd", x), _width("sqrt", x) / 2), _width("sturges", x))
    if rule == "fd":
        lower, upper = percentile(x, [25, 75]).tolist()
        return float(2 * (upper - lower) / math.cbrt(count))
    if rule == "scott":
        return math.cbrt(24 * math.sqrt(math.pi) / count) * float(x.std())
    if rule == "doane":
        if count <= 2 or not extent:
            return 0
        skew = float((((x - x.mean()) / x.std()) ** 3).mean())
        error = math.sqrt(6 * (count - 2) / ((count + 1) * (count + 3)))
        return extent / (1 + math.log2(count) + math.log2(1 + abs(skew) / error))
    bins = {"rice": 2 * math.cbrt(count), "sqrt": math.sqrt(count), "sturges": math.log2(count) + 1}
    return extent / bins[rule]


def _edge_tensor(edges: dtypes.Array, bins: Any, x: Node) -> Tensor:
    """Edges keep the dtype of an array that gave them, and are otherwise no wider than needed."""
    if isinstance(bins, (Tensor, np.ndarray)) and bins.shape:
        return wrap(to_node(bins))
    if edges.dtype.kind != "f":
        return wrap(to_node(edges.tolist(), None, x.device))
    if dtypes.defaults.spelling.strong_scalars:
        return wrap(to_node(edges, None, x.device))
    return wrap(to_node(edges, dtypes.floating(nominal_dtype(x)), x.device))


def _density(counts: Node, all_edges: list[dtypes.Array], x: Node) -> Node:
    result = cast(counts, dtypes.promote(_as_floats(counts).dtype, _as_floats(x).dtype))
    total = reductions.sum_(result, None, False)
    for later, edges in enumerate(reversed(all_edges)):
        widths = np.diff(edges.astype(np.float64)).reshape(-1, *(1,) * later)
        result = binary(ops.DIVIDE, result, to_node(widths, result.dtype))
    return binary(ops.DIVIDE, result, total)


def histogram_bin_edges(
    a: ArrayLike, bins: ArrayLike | str = 10, range: Any = None, weights: ArrayLike | None = None
) -> Tensor:
    """The edges that `histogram` would use."""
    name = "histogram_bin_edges"
    x = _real(name, a)
    edges = _edges(name, x, bins, range, _bin_weights(name, weights, x) is not None)
    return _edge_tensor(edges, bins, x)


def histogram(
    a: ArrayLike,
    bins: ArrayLike | str = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Tensor, Tensor]:
    """How many values are in each bin, and the bins' edges. Only the last bin has its right edge.

    `bins` is a number of equal bins, their edges, or the name of a rule such as `"auto"`.
    """
    x = _real("histogram", a)
    amounts = _bin_weights("histogram", weights, x)
    edges = _edges("histogram", x, bins, range, amounts is not None)
    counts = _totals(_bins_of(x, edges), len(edges) - 1, amounts)
    if density:
        counts = _density(counts, [edges], x)
    elif not amounts:
        counts = cast(counts, dtypes.defaults.integer)
    return wrap(counts), _edge_tensor(edges, bins, x)


def _is_sequence(x: Any) -> bool:
    return isinstance(x, (list, tuple, range)) or bool(getattr(x, "shape", ()))


def histogramdd(
    sample: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Tensor, list[Tensor]]:
    """`histogram` of points, given as the rows of a matrix or as a list of coordinates.

    `bins` and `range` have an entry for each coordinate, or `bins` is one number for all.
    """
    name = "histogramdd"
    if isinstance(sample, (list, tuple)) and sample and _is_sequence(sample[0]):
        columns = [_real(name, column) for column in sample]
    else:
        points = as_tensor(sample)
        columns = [_real(name, column) for column in (points.T if points.ndim > 1 else [points])]
    shapes = [column.shape for column in columns]
    if len(set(shapes)) != 1 or len(shapes[0]) != 1:
        raise ShapeError(f"{name}: coordinates have to be 1-D and of one length, got {shapes}")
    all_bins = list(bins) if _is_sequence(bins) else [bins] * len(columns)
    all_limits: Any = [None] * len(columns) if range is None else _on_host(range)
    if not len(all_bins) == len(all_limits) == len(columns):
        raise ValueError(f"{name}: bins and range need {len(columns)} entries, one a coordinate")
    amounts = _bin_weights(name, weights, columns[0])

    all_edges = []
    for x, given, limits in zip(columns, map(_on_host, all_bins), all_limits, strict=True):
        [edges] = np.histogramdd(_outline(x, given, limits)[:, None], [given], [limits])[1]
        all_edges.append(_checked(name, edges))
    shape = tuple(len(edges) - 1 for edges in all_edges)
    counts = _float_totals(_cells_of(columns, all_edges), math.prod(shape), amounts)
    counts = views.reshape(counts, shape)
    counts = _density(counts, all_edges, columns[0]) if density else counts
    return wrap(views.copy(counts)), list(map(_edge_tensor, all_edges, all_bins, columns))


def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`histogram` of points in a plane, with `x` along the first axis, and the edges of each."""
    if _is_sequence(bins) and len(bins) > 2:
        bins = [bins, bins]
    counts, (x_edges, y_edges) = histogramdd(
        [as_tensor(x), as_tensor(y)], bins, range, density, weights
    )
    return counts, x_edges, y_edges
