"""Reductions, running totals and statistics."""

# mypy: disable-error-code="override, assignment"

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Sequence
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import (
    DType,
    as_dtype,
    bool_,
    floating,
    int32,
    int64,
    optional_dtype,
    real_dtype,
    uint8,
)
from pyweb_tensor._src.graph.errors import AxisError, DTypeError, ShapeError
from pyweb_tensor._src.graph.functions import reductions as nodes
from pyweb_tensor._src.graph.functions.distances import power_sums, root
from pyweb_tensor._src.graph.functions.exponentials import log_sum_exp
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.ranges import coordinate
from pyweb_tensor._src.graph.functions.scans import scan
from pyweb_tensor._src.graph.functions.views import copy, reshape, untracked
from pyweb_tensor._src.graph.node import (
    Node,
    cast,
    imag,
    named as with_grad_fn,
    real,
    regardless_of,
    where,
)
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import Shape, broadcast_shapes
from pyweb_tensor._src.tensor.handle import Handle, node_of
from pyweb_tensor.torch import _dtypes, return_types
from pyweb_tensor.torch._base import TensorBase
from pyweb_tensor.torch._ops import pointwise
from pyweb_tensor.torch._ops.indexing import pick_along
from pyweb_tensor.torch._ops.joining import cat
from pyweb_tensor.torch._ops.promotion import as_long, widened
from pyweb_tensor.torch._ops.table import (
    Dims,
    DTypeArg,
    Number,
    Tensor,
    along,
    as_dim,
    as_dims,
    floats,
    in_place,
    named,
    op,
    ranked,
    wrap,
)

__all__ = [
    "all", "amax", "amin", "aminmax", "any", "argmax", "argmin", "cdist", "corrcoef",
    "count_nonzero", "cov", "cummax", "cummin", "cumprod", "cumsum", "cumulative_trapezoid", "diff",
    "dist", "frobenius_norm", "gradient", "hash_tensor", "log_softmax", "logcumsumexp", "logsumexp",
    "max", "mean", "min", "nanmean", "nansum", "norm", "norm_except_dim", "nuclear_norm", "prod",
    "renorm", "softmax", "std", "std_mean", "sum", "trapezoid", "trapz", "var", "var_mean",
]  # fmt: skip


def _total_dtype(x: Node, dtype: DTypeArg) -> DType | None:
    return int64 if dtype is None and x.dtype.kind in "biu" else optional_dtype(dtype)


def _count(x: Node, dims: Shape) -> int:
    return math.prod([x.shape[at] for at in dims])


def _without_nan(x: Node) -> Node:
    return where(x.apply(ops.ISNAN), 0, x) if x.dtype.kind in "fc" else x


@op
def sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DTypeArg = None
) -> Tensor:
    """The sum. Of integers and bools it is int64."""
    x = node_of(input)
    dims = as_dims("sum", dim, len(x.shape))
    if dtype is None and x.dtype.kind in "biu":
        if narrow := nodes.narrow_accumulator(x.dtype, _count(x, dims)):
            return as_long(nodes.sum_(x, dims, keepdim, narrow))
        return nodes.sum_(x, dims, keepdim, int64)
    return nodes.sum_(x, dims, keepdim, None if dtype is None else as_dtype(dtype))


@op
def nansum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DTypeArg = None
) -> Tensor:
    """The sum of the values that are not NaN."""
    return sum(wrap(_without_nan(node_of(input))), dim, keepdim, dtype=dtype)


@op
def prod(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: DTypeArg = None
) -> Tensor:
    """The product. Of integers and bools it is int64."""
    x = node_of(input)
    return nodes.prod_(x, as_dims("prod", dim, len(x.shape)), keepdim, _total_dtype(x, dtype))


@op
def mean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DTypeArg = None
) -> Tensor:
    """The mean, of floats."""
    x = floats("mean", input, dtype)
    return nodes.mean(x, as_dims("mean", dim, len(x.shape)), keepdim)


@op
def nanmean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DTypeArg = None
) -> Tensor:
    """The mean of the values that are not NaN."""
    x = floats("nanmean", input, dtype)
    dims = as_dims("nanmean", dim, len(x.shape))
    count = nodes.sum_(~x.apply(ops.ISNAN), dims, keepdim, int32)
    return nodes.divided(nodes.sum_(widened(_without_nan(x)), dims, keepdim), count, x.dtype)


@op
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """How many values are not zero."""
    return sum(input != 0, dim)


@op
def hash_tensor(input: Tensor, dim: Dims = None, *, keepdim: bool = False, mode: int = 0) -> Tensor:
    """The exclusive or of the values' bits, each widened to 64."""
    if mode or input.is_complex():
        raise RuntimeError(
            f"hash_tensor: has only mode 0 of real values, got {mode}, {input.dtype}"
        )
    dims = as_dims("hash_tensor", dim, input.ndim)
    bits = (
        input.detach().double().view(_dtypes.int64) if input.is_floating_point() else input.long()
    )
    for at in dims:
        if not bits.shape[at]:
            bits = bits.sum(at, keepdim=True)
        while (size := bits.shape[at]) > 1:
            first, second, odd = bits.split([size // 2, size // 2, size % 2], at)
            bits = cat([first ^ second, odd], at)
    return (bits if keepdim else bits.squeeze(dims)).to(_dtypes.uint64)


def _truth(name: str, reduce: Callable[..., Node], input: Tensor, dim: Any, keepdim: bool) -> Node:
    x = node_of(input)
    dims = () if isinstance(dim, (tuple, list)) and not dim else as_dims(name, dim, len(x.shape))
    found = reduce(x, dims, keepdim)
    return cast(found, uint8) if x.dtype is uint8 else found  # Bytes still count as bools.


@op
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether every value is nonzero."""
    return _truth("all", nodes.all_, input, dim, keepdim)


@op
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether some value is nonzero."""
    return _truth("any", nodes.any_, input, dim, keepdim)


# Extremes.


def _ordered(name: str, input: Tensor, dim: Dims) -> tuple[Node, Shape]:
    x = node_of(input)
    if x.dtype.kind == "c":
        raise DTypeError(f"{name}: complex numbers have no order; use .abs() or .real first")
    dims = as_dims(name, dim, len(x.shape))
    if 0 in x.shape and not _count(x, dims):
        kind = ShapeError if dim is None else AxisError
        raise kind(f"{name}: shape {x.shape} has no elements along dim {dim}")
    return x, dims


@op
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The largest values, without their positions."""
    return nodes.max_(*_ordered("amax", input, dim), keepdim)


@op
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The smallest values, without their positions."""
    return nodes.min_(*_ordered("amin", input, dim), keepdim)


@op
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Any:
    """The smallest and the largest values."""
    return return_types.aminmax(amin(input, dim, keepdim), amax(input, dim, keepdim))


@op
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first position of the largest value."""
    return as_long(nodes.argmax(_ordered("argmax", input, dim)[0], dim, keepdim))


@op
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first position of the smallest value."""
    return as_long(nodes.argmin(_ordered("argmin", input, dim)[0], dim, keepdim))


def found_at(input: Tensor, dim: int, places: Node, keepdim: bool = True) -> tuple[Node, Node]:
    """The elements at positions along a dimension, which are in range, and those positions."""
    x, at = along("gather", input, dim)
    values, shape = pick_along(x, places, at), places.shape
    if not input.shape:
        shape = () if places.size == 1 else shape
    elif not keepdim:
        shape = shape[:at] + shape[at + 1 :]
    return reshape(values, shape), as_long(reshape(places, shape))


def _extreme(name: str, find: Callable[..., Node], input: Tensor, dim: int, keepdim: bool) -> Any:
    _ordered(name, input, dim)
    values, places = found_at(input, dim, find(*along(name, input, dim), True), keepdim)
    return with_grad_fn(copy(values), f"{name.title()}Backward0"), places


@op
def max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor = None) -> Any:
    """The largest value; along a dimension, with its position; or `maximum` with a tensor."""
    if other is not None or isinstance(dim, Handle):
        return pointwise.maximum(input, dim if other is None else other)
    if dim is None:
        return nodes.max_(*_ordered("max", input, None), keepdim)
    return return_types.max(*_extreme("max", nodes.argmax, input, dim, keepdim))


@op
def min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor = None) -> Any:
    """The smallest value; along a dimension, with its position; or `minimum` with a tensor."""
    if other is not None or isinstance(dim, Handle):
        return pointwise.minimum(input, dim if other is None else other)
    if dim is None:
        return nodes.min_(*_ordered("min", input, None), keepdim)
    return return_types.min(*_extreme("min", nodes.argmin, input, dim, keepdim))


# Spreads and norms.


def _squared(x: Node) -> Node:
    return real(x) * real(x) + imag(x) * imag(x) if x.dtype.kind == "c" else x * x


def _root(x: Node) -> Node:
    """The square root, with a gradient of 0 at 0."""
    if x.tape is None:
        return x.apply(ops.SQRT)
    is_zero = x.equals(0)
    return where(is_zero, 0, where(is_zero, 1, x).apply(ops.SQRT))


def _moments(
    name: str, input: Tensor, dim: Any, unbiased: Any, keepdim: bool, correction: Any
) -> tuple[Node, Node]:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    lost = int(unbiased is None or unbiased) if correction is None else correction
    given = floats(name, input)
    x = widened(given)
    dims = as_dims(name, dim, len(x.shape))
    center = nodes.mean(x, dims, True)
    total = nodes.sum_(_squared(x - center), dims, keepdim)
    spread = total / builtins.max(_count(x, dims) - lost, 0)
    spread = _root(spread) if name.startswith("std") else spread
    return cast(spread, real_dtype(given.dtype)), cast(reshape(center, total.shape), given.dtype)


def _spread(name: str, doc: str) -> Callable[..., Any]:
    def define(
        input: Tensor,
        dim: Dims = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Any:
        both = _moments(name, input, dim, unbiased, keepdim, correction)
        return both if name.endswith("mean") else with_grad_fn(both[0], f"{name.title()}Backward0")

    return op(named(define, name, doc))


var = _spread("var", "The variance, whose divisor is the count less `correction`, by default 1.")
std = _spread("std", "The square root of `var`.")
var_mean = _spread("var_mean", "`var` and the mean.")
std_mean = _spread("std_mean", "`std` and the mean.")


@op
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeArg = None,
) -> Tensor:
    """The norm of the elements along some dimensions, or all."""
    given = floats("vector_norm", x, dtype)
    values, dims = widened(given), as_dims("vector_norm", dim, len(given.shape))
    if ord == 2:
        found = _root(nodes.sum_(_squared(values), dims, keepdim))
    elif ord in (math.inf, -math.inf):
        found = (nodes.max_ if ord > 0 else nodes.min_)(abs(values), dims, keepdim)
    elif ord == 0:
        size = abs(values)
        found = regardless_of(nodes.sum_(~size.equals(0), dims, keepdim, size.dtype), size)
    elif ord == 1:
        found = nodes.sum_(abs(values), dims, keepdim)
    else:
        found = _power(nodes.sum_(_power(abs(values), ord), dims, keepdim), 1 / ord)
    return with_grad_fn(cast(found, real_dtype(given.dtype)), "LinalgVectorNormBackward0")


def _power(x: Node, exponent: float) -> Node:
    """With a gradient of 0 at 0."""
    is_zero = x.equals(0)
    safe = where(is_zero, 1, x).apply(ops.POWER, exponent)
    return where(is_zero, 0 if exponent > 0 else math.inf, safe)


@op
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeArg = None,
) -> Tensor:
    """The `p`-norm of the elements along some dimensions, or all; or the nuclear norm."""
    if p == "nuc":
        x = wrap(floats("norm", input, dtype))
        return pw.linalg.norm(x, "nuc", tuple(dim) if dim else None, keepdim)  # type: ignore[arg-type]
    if isinstance(p, str) and p != "fro":
        raise ShapeError(f"norm: p is {p!r}; use a number, 'fro' or 'nuc'")
    order = 2 if p is None or isinstance(p, str) else p
    return vector_norm(input, order, dim, keepdim, dtype=dtype)


@op
def frobenius_norm(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """The 2-norm of the elements along some dimensions."""
    return vector_norm(input, 2, dim, keepdim)


@op
def nuclear_norm(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The sum of the singular values."""
    return norm(input, "nuc", dim, keepdim)


@op
def norm_except_dim(v: Tensor, pow: float = 2, dim: int = 0) -> Tensor:
    """The norm of each slice along a dimension, or with -1 of the whole tensor."""
    if dim == -1:
        return vector_norm(v, pow)
    others = [at for at in range(v.ndim) if at != as_dim("norm_except_dim", dim, v.ndim)]
    return vector_norm(v, pow, others, True) if others else v.abs()


@op
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The `p`-norm of the difference."""
    return vector_norm(input - other, p)


@op
def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """Each slice along a dimension, scaled down to a `p`-norm of at most `maxnorm`."""
    if input.ndim < 2 or p <= 0 or maxnorm < 0:
        raise ShapeError(
            f"renorm: needs 2 dimensions, p > 0 and maxnorm >= 0, got {input.ndim}, {p}, {maxnorm}"
        )
    size = norm_except_dim(input, p, as_dim("renorm", dim, input.ndim))
    is_long = size > maxnorm
    return input * (maxnorm / (size.where(is_long, 1) + 1e-7)).where(is_long, 1)


@op
def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """The distance between each row of `x1` and each of `x2`, from differences in every mode."""
    if x1.ndim < 2 or x2.ndim < 2 or x1.shape[-1] != x2.shape[-1] or p < 0:
        raise ShapeError(f"cdist: cannot take rows of {x1.shape} and {x2.shape} with p={p}")
    if 0 < p < math.inf and x1.dtype == x2.dtype and x1.is_floating_point():
        batch = broadcast_shapes("cdist", x1.shape[:-2], x2.shape[:-2])
        a, b = (widened(node_of(x.expand(*batch, *x.shape[-2:]))) for x in (x1, x2))
        return cast(root(power_sums(a, b, float(p)), float(p)), as_dtype(x1.dtype))
    differences = x1.unsqueeze(-2) - x2.unsqueeze(-3)
    return vector_norm(differences, p if x1.shape[-1] else 1, -1)


@op
def cov(
    input: Tensor,
    *,
    correction: float = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """The covariance of the rows, whose columns are observations."""
    ranked("cov", input, 0, 1, 2)
    rows = input.reshape(1, -1) if input.ndim < 2 else input
    rows = rows.to(floating(as_dtype(rows.dtype)))
    if fweights is None and aweights is None:
        centered = rows - rows.mean(1, True)
        return (centered @ centered.mH / builtins.max(rows.shape[1] - correction, 0)).squeeze()
    weights = rows.new_ones(rows.shape[1])
    for given in (fweights, aweights):
        if given is not None and tuple(given.shape) != (rows.shape[1],):
            raise ShapeError(f"cov: weights of {given.shape} do not fit {input.shape}")
        weights = weights if given is None else weights * given
    weights, total = weights.real, weights.real.sum()
    centered = rows - (rows * weights).sum(1, True) / total
    lost = correction if aweights is None else correction * (weights * aweights).sum() / total
    products = centered @ (centered * weights).to(rows.dtype).mH
    return (products / (total - lost).clamp(0)).squeeze()


@op
def corrcoef(input: Tensor) -> Tensor:
    """The correlation coefficients of the rows."""
    found = cov(input)
    if not found.ndim:
        return found / found
    scale = found.diagonal().real.sqrt()
    found = found / scale[:, None] / scale
    if found.dtype.kind == "c":
        return pointwise.complex(found.real.clamp(-1, 1), found.imag.clamp(-1, 1))
    return found.clamp(-1, 1)


# Exponentials that do not overflow.


@op
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """`log(sum(exp(input)))`."""
    x = widened(node_of(input))
    dims = as_dims("logsumexp", dim, len(x.shape))
    return cast(log_sum_exp(x, dims, bool(keepdim)), floating(as_dtype(input.dtype)))


@op
def softmax(input: Tensor, dim: int, dtype: DTypeArg = None) -> Tensor:
    """Exponentials that sum to 1 along a dimension."""
    x = floats("softmax", input, dtype, "f")
    at = as_dim("softmax", dim, len(x.shape))
    return x if 0 in x.shape else nodes.softmax(x, at)


@op
def log_softmax(input: Tensor, dim: int, dtype: DTypeArg = None) -> Tensor:
    """`log(softmax(input))`."""
    x = floats("log_softmax", input, dtype, "f")
    return nodes.log_softmax(x, as_dims("log_softmax", dim, len(x.shape)), True)


# Running totals and differences.


def _running(name: str, combine: ops.Elementwise, input: Tensor, dim: int, dtype: Any) -> Node:

    x, at = along(name, input, dim)
    narrow = nodes.narrow_accumulator(x.dtype, x.shape[at])
    if dtype is None and narrow and combine is ops.ADD:
        found = as_long(scan(combine, cast(x, narrow), at))
    else:
        found = scan(combine, cast(x, _total_dtype(x, dtype) or x.dtype), at)
    return reshape(found, tuple(input.shape))


@op
def cumsum(input: Tensor, dim: int, *, dtype: DTypeArg = None) -> Tensor:
    """The running sum."""
    return _running("cumsum", ops.ADD, input, dim, dtype)


@op
def cumprod(input: Tensor, dim: int, *, dtype: DTypeArg = None) -> Tensor:
    """The running product."""
    return _running("cumprod", ops.MULTIPLY, input, dim, dtype)


def _leaders(name: str, combine: ops.Elementwise, input: Tensor, dim: int) -> tuple[Node, Node]:
    x, at = along(name, input, dim)
    return found_at(input, dim, _latest_leaders(untracked(x), combine, at))


@composite(1)
def _latest_leaders(x: Node, combine: ops.Elementwise, at: int) -> Node:
    leads = nodes.is_at(x, scan(combine, x, at))
    return scan(ops.MAXIMUM, where(leads, coordinate(x.shape, at), 0), at)


@op
def cummax(input: Tensor, dim: int) -> return_types.cummax:
    """The running maximum, and the latest position that has it."""
    return return_types.cummax(*_leaders("cummax", ops.MAXIMUM, input, dim))


@op
def cummin(input: Tensor, dim: int) -> return_types.cummin:
    """The running minimum, and the latest position that has it."""
    return return_types.cummin(*_leaders("cummin", ops.MINIMUM, input, dim))


@op
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """`log(cumsum(exp(input)))`, by doubling, since no one shift suits every total."""
    floats("logcumsumexp", input)
    x, at = along("logcumsumexp", input, dim)
    total, size = wrap(widened(x)), x.shape[at]
    for level in range((size - 1).bit_length() if size else 0):
        step = 2**level
        later = total.narrow(at, step, size - step).logaddexp(total.narrow(at, 0, size - step))
        total = pw.concatenate([total.narrow(at, 0, step), later], at)
    return reshape(cast(node_of(total), x.dtype), tuple(input.shape))


@op
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """The differences of neighbours, taken `n` times."""
    if not input.ndim or n < 0:
        raise ShapeError(f"diff: needs a dimension and n >= 0, got {input.shape} and {n}")
    parts = [part for part in (prepend, input, append) if part is not None]
    return pw.diff(pw.concatenate(parts, dim), n, dim) if n else node_of(input)


def _trapezoids(name: str, y: Tensor, x: Tensor | None, dx: Number, dim: int) -> tuple[Tensor, int]:
    if y.dtype == bool_ or (x is not None and dx is not None):
        raise ShapeError(f"{name}: needs numbers, and at most one of x and dx")
    at = as_dim(name, dim, y.ndim)
    count = builtins.max(y.shape[at] - 1, 0)
    heights = y.narrow(at, 0, count) + y.narrow(at, y.shape[at] - count, count)
    if x is None:
        return heights * (1 if dx is None else dx) / 2, at
    if x.ndim == 1:
        x = x.reshape(-1, *[1] * (y.ndim - at - 1))
    x = x.reshape(*[1] * (y.ndim - x.ndim), *x.shape)
    return heights * diff(x, 1, at) / 2, at


@op
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: Number = None, dim: int = -1) -> Tensor:
    """The integral by the trapezoidal rule."""
    return sum(*_trapezoids("trapezoid", y, x, dx, dim))


@op
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: Number = None, dim: int = -1
) -> Tensor:
    """The running integral by the trapezoidal rule."""
    return cumsum(*_trapezoids("cumulative_trapezoid", y, x, dx, dim))


@op
def gradient(
    input: Tensor, *, spacing: Any = None, dim: Dims = None, edge_order: int = 1
) -> tuple[Tensor, ...]:
    """The derivative along each dimension, by central differences."""
    dims = as_dims("gradient", dim, input.ndim)
    steps = spacing if isinstance(spacing, Sequence) else [spacing or 1] * len(dims)
    if len(steps) != len(dims) or edge_order not in (1, 2):
        raise ShapeError(f"gradient: {len(steps)} spacings and {edge_order=} do not fit {dims}")
    x = input.to(floating(as_dtype(input.dtype)))
    pairs = zip(steps, dims, strict=True)
    return tuple(pw.gradient(x, step, axis=at, edge_order=edge_order) for step, at in pairs)


trapz = trapezoid


class ReductionMethods(TensorBase):
    __slots__ = ()

    all = all
    amax = amax
    amin = amin
    aminmax = aminmax
    any = any
    argmax = argmax
    argmin = argmin
    corrcoef = corrcoef
    count_nonzero = count_nonzero
    cov = cov
    cummax = cummax
    cummin = cummin
    cumprod = cumprod
    cumprod_ = in_place(cumprod)
    cumsum = cumsum
    cumsum_ = in_place(cumsum)
    diff = diff
    dist = dist
    log_softmax = log_softmax
    logcumsumexp = logcumsumexp
    logsumexp = logsumexp
    max = max
    mean = mean
    min = min
    nanmean = nanmean
    nansum = nansum
    norm = norm
    prod = prod
    renorm = renorm
    renorm_ = in_place(renorm)
    softmax = softmax
    std = std
    sum = sum
    var = var
