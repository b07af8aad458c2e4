"""Ranges, grids, special matrices and window functions."""

import math
from collections.abc import Callable
from functools import reduce
from itertools import compress
from operator import index
from typing import Any, Literal, overload

import numpy as np

from pyweb_tensor._src.api.creation import Place, arange, eye, tensor
from pyweb_tensor._src.api.elementwise import exp, log
from pyweb_tensor._src.api.indexing import take
from pyweb_tensor._src.api.joining import concatenate, stack
from pyweb_tensor._src.api.manipulation import broadcast_to, diagonal, moveaxis, ravel, reshape
from pyweb_tensor._src.api.sorting import searchsorted
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions import ranges, views
from pyweb_tensor._src.graph.functions.creation import check_size, iota
from pyweb_tensor._src.graph.node import (
    Node,
    binary,
    cast,
    constant,
    floating_dtype,
    nominal_dtype,
    promoted,
    refuse_tracked,
    unary,
    where,
)
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import Shape, as_shape, broadcast_shapes
from pyweb_tensor._src.tensor.device import backend_for
from pyweb_tensor._src.tensor.handle import default_for, node, operand
from pyweb_tensor._src.tensor.pairing import together
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike, ShapeLike

# Values that are evenly spaced, or have an even ratio.


@overload
def linspace(
    start: ArrayLike, stop: ArrayLike, num: int = ..., endpoint: bool = ...,
    retstep: Literal[False] = ..., dtype: DTypeLike | None = ..., axis: int = ..., *,
    device: Place = ...,
) -> Tensor: ...  # fmt: skip
@overload
def linspace(
    start: ArrayLike, stop: ArrayLike, num: int = ..., endpoint: bool = ..., retstep: bool = ...,
    dtype: DTypeLike | None = ..., axis: int = ..., *, device: Place = ...,
) -> tuple[Tensor, Any]: ...  # fmt: skip
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: Place = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`, float32 by default.

    The ends may be tensors, and then the values run along `axis` of the result. With `retstep`,
    the result is a pair of the values and their spacing.
    """
    [count], backend = as_shape("linspace", index(num)), backend_for(device)
    natural = floating_dtype(operand(start, stop), operand(stop, start), is_quotient=True)
    # The host knows these, and so can space the values as NumPy does.
    first, last = (x.item() if isinstance(x, np.generic) else operand(x) for x in (start, stop))
    target = dtypes.optional_dtype(dtype) or natural
    if natural.kind == "c" and target.kind != "c":
        raise DTypeError(f"linspace: cannot store complex values in {target}")
    # In float32, some values would be rounded across an integer.
    inside = dtypes.promote(
        dtypes.working(natural), target if target.kind in "fc" else dtypes.float64
    )
    check_size((count,), target.itemsize, backend)
    intervals = count - 1 if endpoint else count
    step: Any
    if isinstance(first, Node) or isinstance(last, Node):
        low, high = (wrap(cast(end, inside)) for end in together((start, stop), inside))
        step = (high - low) / (intervals if intervals > 0 else math.nan)
        at = iota((count,) + (1,) * step.ndim, backend)
        values = ranges.set_at(
            node(wrap(cast(at, dtypes.real_dtype(inside))) * step + low), at, 0, node(low)
        )
        values = ranges.set_at(values, at, intervals, node(high)) if intervals > 0 else values
    else:
        step = (last - first) / intervals if intervals > 0 else math.nan
        spacing = count, endpoint, inside, backend
        values = ranges.linspace(float(first.real), float(last.real), *spacing)
        if natural.kind == "c":
            imaginary = ranges.linspace(float(first.imag), float(last.imag), *spacing)
            values = binary(ops.COMPLEX, values, imaginary)
    result = wrap(cast(unary(ops.FLOOR, values) if target.kind in "iu" else values, target))
    result = moveaxis(result, 0, axis) if axis else result
    return (result, step) if retstep else result


def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    """`base` to the power of each of `linspace(start, stop, num)`."""
    if _are_numbers(start, stop, base):
        table = np.logspace(start, stop, num, endpoint, base, axis=axis)  # type: ignore[arg-type]
        return _rounded(table, dtype)
    first, last, radix = together((start, stop, base), dtypes.optional_dtype(dtype))
    shape = broadcast_shapes("logspace", first.shape, last.shape, radix.shape)
    exponents = linspace(wrap(views.broadcast_to(first, shape)), wrap(last), num, endpoint)
    return _finished(node((base if _are_numbers(base) else wrap(radix)) ** exponents), dtype, axis)


def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    """`num` values from `start` to `stop`, each a constant multiple of the one before."""
    target = dtypes.optional_dtype(dtype)
    if _are_numbers(start, stop):
        exact = complex if target and target.kind == "c" else None
        table = np.geomspace(start, stop, num, endpoint, exact, axis)  # type: ignore[arg-type]
        return _rounded(table, dtype)
    first, last = together((start, stop), target)
    inside = dtypes.promote(
        floating_dtype(first, last, is_quotient=True),
        dtypes.floating(target or nominal_dtype(first)),
    )
    low, high = wrap(cast(first, dtypes.working(inside))), wrap(cast(last, dtypes.working(inside)))
    sign = low / abs(low)
    values = node(sign * exp(linspace(log(abs(low)), log(high / sign), num, endpoint)))
    at = iota((num,) + (1,) * (len(values.shape) - 1))
    values = ranges.set_at(values, at, num - 1, node(high)) if endpoint else values
    return _finished(ranges.set_at(values, at, 0, node(low)), target or inside, axis)


def _are_numbers(*values: Any) -> bool:
    return all(isinstance(x, np.generic) or not isinstance(operand(x), Node) for x in values)


def _rounded(table: Any, dtype: Any) -> Tensor:
    """A table that depends only on Python numbers. Powers of ten are exact in it."""
    return tensor(table, default_for(table) if dtype is None else dtype)


def _finished(values: Node, dtype: Any, axis: int) -> Tensor:
    return moveaxis(wrap(cast(values, dtypes.optional_dtype(dtype) or values.dtype)), 0, axis)


# Grids of coordinates, and tensors that are built with square brackets.


def meshgrid(
    *arrays: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Tensor, ...]:
    """For each vector, its coordinate at every point of the grid that the vectors span.

    With `indexing="xy"` the first vector runs along axis 1, and with `"ij"` along axis 0. With
    `sparse`, the other axes have size 1. Without `copy`, the results are views.
    """
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing has to be 'xy' or 'ij', got {indexing!r}")
    vectors = [as_tensor(x) for x in arrays]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids = [
        reshape(x, [x.size if at == axis else 1 for at in range(len(axes))])
        for x, axis in zip(vectors, axes, strict=True)
    ]
    if not sparse:
        grids = [broadcast_to(x, [vectors[axis].size for axis in axes]) for x in grids]
    # A copy is the same node under a new owner, so a full grid takes no memory until it is written.
    return tuple(wrap(node(x)) if copy else x for x in grids)


@overload
def indices(
    dimensions: ShapeLike, dtype: DTypeLike | None = ..., sparse: Literal[False] = ...
) -> Tensor: ...
@overload
def indices(
    dimensions: ShapeLike, dtype: DTypeLike | None = ..., sparse: bool = ...
) -> tuple[Tensor, ...]: ...
def indices(dimensions: ShapeLike, dtype: DTypeLike | None = None, sparse: bool = False) -> Any:
    """Each element's position along each axis: stacked, or with `sparse` as a tuple."""
    shape, target = (
        as_shape("indices", dimensions),
        dtypes.optional_dtype(dtype) or dtypes.defaults.integer,
    )
    vectors = [wrap(cast(ranges.coordinate((n,), 0, backend_for(None)), target)) for n in shape]
    grids = meshgrid(*vectors, sparse=sparse, indexing="ij")
    if sparse:
        return grids
    return stack(grids) if grids else arange(0, dtype=target)


def fromfunction(
    function: Callable[..., Any], shape: ShapeLike, *, dtype: DTypeLike | None = None, **kwargs: Any
) -> Any:
    """`function` of a tensor of coordinates for each axis. They are float32 by default."""
    vectors = indices(shape, dtypes.optional_dtype(dtype) or dtypes.defaults.real, sparse=True)
    return function(*meshgrid(*vectors, indexing="ij"), **kwargs)


def _expanded(item: slice, dtype: Any = None) -> Tensor:
    """A slice as a range. An imaginary step is a number of points, with the stop included."""
    start, step = 0 if item.start is None else item.start, 1 if item.step is None else item.step
    if isinstance(step, (complex, np.complexfloating)):
        return linspace(start, item.stop, int(abs(complex(step))), dtype=dtype)
    return arange(start, item.stop, step, dtype)


class Grid:
    """`mgrid[0:4, 0:1:5j]` stacks the coordinates of a grid, and `ogrid` gives a sparse tuple.

    An imaginary step is a number of points, with the stop included.
    """

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if isinstance(key, slice):
            return _expanded(key)
        dtype = dtypes.promote_all(*(_expanded(item).dtype for item in key))
        bounds = [x for item in key for x in (item.start, item.stop, item.step)]
        if {str(x.dtype) for x in bounds if hasattr(x, "dtype")} == {"float32"}:
            dtype = dtypes.float32  # Python's numbers beside these are weak.
        vectors = [_expanded(item, dtype) for item in key]
        grids = meshgrid(*vectors, sparse=self._sparse, indexing="ij")
        return grids if self._sparse else stack(grids)


class Joiner:
    """`r_[a, 0, 1:4]` joins tensors, numbers and ranges along the first axis.

    `c_` joins along the last, with vectors as columns. A first item such as `"1,2,0"` sets the
    axis, the least number of axes, and where the axes of an item that has fewer go.
    """

    def __init__(self, *settings: int) -> None:
        self._settings = settings

    def __getitem__(self, key: Any) -> Tensor:
        items = list(key) if isinstance(key, tuple) else [key]
        given = tuple(map(int, items.pop(0).split(","))) if items and type(items[0]) is str else ()
        axis, rank, place = given + self._settings[len(given) :]
        items = [_expanded(item) if isinstance(item, slice) else item for item in items]
        weak = [isinstance(item, (int, float, complex)) for item in items]
        parts = together(items)
        strong = [part for part, is_weak in zip(parts, weak, strict=True) if not is_weak]
        dtype = dtypes.promote_all(dtypes.bool_, *(part.dtype for part in strong or parts))
        dtype = reduce(dtypes.promote_weak, compress(items, weak), dtype)
        joined = []
        for item, part, is_weak in zip(items, parts, weak, strict=True):
            missing = max(rank - len(part.shape), 0)
            before = place % (missing + 1)
            shape = (1,) * before + part.shape + (1,) * (missing - before)
            joined.append(wrap(views.reshape(cast(item if is_weak else part, dtype), shape)))
        return concatenate(joined, axis) if joined else arange(0.0)


mgrid = Grid(sparse=False)
ogrid = Grid(sparse=True)
r_ = Joiner(0, 1, -1)
c_ = Joiner(-1, 2, 0)


# Diagonal, triangular and Vandermonde matrices.


def identity(n: int, dtype: DTypeLike | None = None) -> Tensor:
    """The identity matrix, float32 by default."""
    return eye(n, dtype=dtype)


def diag(v: ArrayLike, k: int = 0) -> Tensor:
    """A matrix with a vector on its diagonal `k`, or a view of that diagonal of a matrix."""
    x = as_tensor(v)
    if x.ndim not in (1, 2):
        raise ShapeError(f"diag: needs a vector or a matrix, got shape {x.shape}")
    return diagflat(x, k) if x.ndim == 1 else diagonal(x, k)


def diagflat(v: ArrayLike, k: int = 0) -> Tensor:
    """A matrix with the flattened elements on the diagonal `k` places above the main one."""
    values, k = node(ravel(v)), index(k)
    side = values.size + abs(k)
    check_size((side, side), values.dtype.itemsize, values.device)
    by_column = views.pad_with_zeros(values, [(max(k, 0), max(-k, 0))])
    return wrap(where(ranges.eye(side, side, k, dtypes.bool_, None), by_column, False))


def diag_indices(n: int, ndim: int = 2) -> tuple[Tensor, ...]:
    """The indices of the main diagonal of a tensor with `ndim` axes of size `n`."""
    return (arange(n),) * ndim


def diag_indices_from(arr: ArrayLike) -> tuple[Tensor, ...]:
    """`diag_indices` for the shape of `arr`."""
    shape = as_tensor(arr).shape
    if len(shape) < 2 or len(set(shape)) > 1:
        raise ShapeError(f"diag_indices_from: needs two or more equal sizes, got shape {shape}")
    return diag_indices(shape[0], len(shape))


def tri(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """A matrix with ones on and below the diagonal `k`, float32 by default."""
    rows, columns = as_shape("tri", (N, N if M is None else M))
    target, backend = dtypes.optional_dtype(dtype) or dtypes.defaults.real, backend_for(None)
    check_size((rows, columns), target.itemsize, backend)
    return wrap(cast(ranges.lower_triangle(rows, columns, index(k), backend), target))


def tril(m: ArrayLike, /, k: int = 0) -> Tensor:
    """The matrices in the last two axes, with zeros above the diagonal `k`."""
    x = node(m)
    return wrap(where(_lower("tril", x.shape, index(k)), x, False))


def triu(m: ArrayLike, /, k: int = 0) -> Tensor:
    """The matrices in the last two axes, with zeros below the diagonal `k`."""
    x = node(m)
    return wrap(where(_lower("triu", x.shape, index(k) - 1), False, x))


def _lower(name: str, shape: Shape, k: int) -> Node:
    if not shape:
        raise ShapeError(f"{name}: needs at least one axis")
    return ranges.lower_triangle(shape[-2:][0], shape[-1], k, None)


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, Tensor]:
    """The rows and the columns of the elements on and below the diagonal `k` of an n x m matrix."""
    rows, columns = as_shape("tril_indices", (n, n if m is None else m))
    ends = np.clip(np.arange(rows, dtype=np.int64) + index(k) + 1, 0, columns)
    return _runs(np.zeros_like(ends), ends)


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, Tensor]:
    """The rows and the columns of the elements on and above the diagonal `k` of an n x m matrix."""
    rows, columns = as_shape("triu_indices", (n, n if m is None else m))
    starts = np.clip(np.arange(rows, dtype=np.int64) + index(k), 0, columns)
    return _runs(starts, np.full_like(starts, columns))


def _runs(starts: dtypes.Array, ends: dtypes.Array) -> tuple[Tensor, Tensor]:
    """The indices of the elements between two columns of each row."""
    totals = np.cumsum(ends - starts)
    position = arange(int(totals[-1]) if totals.size else 0)
    if not position.size:
        return position, arange(0)
    row = searchsorted(tensor(totals, position.dtype), position, side="right")
    return row, position + take(tensor(ends - totals, position.dtype), row)


def tril_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Tensor, Tensor]:
    """`tril_indices` for the shape of a matrix."""
    rows, columns = _sides("tril_indices_from", arr)
    return tril_indices(rows, k, columns)


def triu_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Tensor, Tensor]:
    """`triu_indices` for the shape of a matrix."""
    rows, columns = _sides("triu_indices_from", arr)
    return triu_indices(rows, k, columns)


def _sides(name: str, matrix: Any) -> Shape:
    shape = as_tensor(matrix).shape
    if len(shape) != 2:
        raise ShapeError(f"{name}: needs a matrix, got shape {shape}")
    return shape


def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Tensor:
    """A matrix whose columns are the first `N` powers of a vector, the highest first by default."""
    base = node(x)
    if len(base.shape) != 1:
        raise ShapeError(f"vander: needs a vector, got shape {base.shape}")
    [count] = as_shape("vander", base.size if N is None else N)
    dtype = dtypes.promote(
        base.dtype, dtypes.defaults.integer if base.dtype.kind in "fc" else dtypes.int64
    )
    start, step = (0, 1) if increasing else (count - 1, -1)
    exponents = ranges.integers(start, step, count, dtypes.int32, None)
    square = views.reshape(promoted(base, dtype), (base.size, 1))
    result = constant(1, dtype, (base.size, count), base.device)
    result.is_weak = square.is_weak
    for bit in range(max(count - 1, 0).bit_length()):
        has_bit = binary(ops.BITWISE_AND, exponents, 1 << bit)
        result = where(has_bit, binary(ops.MULTIPLY, result, square), result)
        square = binary(ops.MULTIPLY, square, square)
    return wrap(result)


# Window functions, which taper a signal.


def bartlett(M: int) -> Tensor:
    """The triangular window of `M` points."""
    last = float(M) - 1  # As in NumPy, it need not be whole.
    at = wrap(iota((math.ceil(last + 0.5) if last >= 0 else 0,), backend_for(None)))
    return 2.0 * at.minimum(last - at) / last if last else at + 1.0


def hanning(M: int) -> Tensor:
    """The Hann window of `M` points."""
    sine = (bartlett(M) * (math.pi / 2)).sin()
    return sine * sine


def hamming(M: int) -> Tensor:
    """The Hamming window of `M` points."""
    return 0.08 + 0.92 * hanning(M)


def blackman(M: int) -> Tensor:
    """The Blackman window of `M` points."""
    hann = hanning(M)
    return hann * (0.36 + 0.64 * hann)


def kaiser(M: int, beta: float) -> Tensor:
    """The Kaiser window of `M` points. The host computes it, in float64."""
    refuse_tracked("kaiser, which reads beta,", node(beta))
    return tensor(np.kaiser(M, float(beta)), dtypes.defaults.real)
