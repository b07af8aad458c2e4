"""Norms of vectors and matrices, and condition numbers."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from pyweb_tensor.core.dtypes import float32, floating, real_dtype, working
from pyweb_tensor.core.errors import ShapeError
from pyweb_tensor.core.node import Composite, Node
from pyweb_tensor.core.shapes import Shape, as_axes
from pyweb_tensor.engine.backlog import backlog
from pyweb_tensor.graph.elementwise import apply, binary, cast, clip, imag, real, unary, where
from pyweb_tensor.graph.formulas import Term
from pyweb_tensor.graph.power import power
from pyweb_tensor.graph.real_functions import sealed
from pyweb_tensor.graph.reductions import any_, max_, min_, sum_
from pyweb_tensor.graph.views import copy, permuted, reshape, untracked
from pyweb_tensor.handle.base import node, node_of
from pyweb_tensor.handle.dialects import keeps_dialect
from pyweb_tensor.handle.tensor import Axes, Tensor, wrap
from pyweb_tensor.linalg.checks import LinAlgError, matrices, square_matrices
from pyweb_tensor.linalg.equations import invert
from pyweb_tensor.linalg.scaling import larger_part
from pyweb_tensor.linalg.singular import svdvals
from pyweb_tensor.ops import elementwise as ops

Order = float | str | None


@keeps_dialect
def norm(x: Any, ord: Order = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The norm of vectors along one axis, or of matrices along two.

    With neither `ord` nor `axis`, it is the Euclidean length of all the elements.
    """
    found = node(x)
    axes = as_axes("norm", axis, found.shape)
    if ord is None and (axis is None or len(axes) == 1):
        return _measure(_vector_norm, found, 2, axes, keepdims)
    if len(axes) not in (1, 2):
        raise ShapeError(
            f"norm: needs one axis or two, got {len(axes)} of shape {found.shape}; "
            "vector_norm takes any number"
        )
    return _measure(_vector_norm if len(axes) == 1 else _matrix_norm, found, ord, axes, keepdims)


@keeps_dialect
def vector_norm(x: Any, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` over any axes. Order 0 counts the nonzero elements."""
    found = node(x)
    return _measure(_vector_norm, found, ord, as_axes("vector_norm", axis, found.shape), keepdims)


@keeps_dialect
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Order = "fro") -> Tensor:
    """The norm of each matrix. `ord` is "fro", "nuc", or plus or minus 1, 2 or `inf`."""
    return norm(x, ord, (-2, -1), keepdims)


@keeps_dialect
def cond(x: Any, p: Order = None) -> Tensor:
    """The condition number of each matrix in the norm `p`, by default 2. Singular gives `inf`."""
    a = matrices("cond", x) if p in (None, 2, -2) else square_matrices("cond", x)
    if 0 in a.shape[-2:]:
        raise LinAlgError(f"cond: is not defined for empty matrices, got shape {a.shape}")
    if p in (None, 2, -2):
        values = svdvals(wrap(a))
        high, low = values[..., 0], values[..., -1]
        ratio = node_of(low / high if p == -2 else high / low)
    else:
        inverse, zero_pivots = invert(a)
        product = matrix_norm(wrap(a), ord=p) * matrix_norm(wrap(inverse), ord=p)
        ratio = where(any_(zero_pivots, -1, False), math.nan, node_of(product))
    has_nan = any_(unary(ops.ISNAN, a), (-2, -1), False)
    return wrap(where(has_nan, math.nan, where(unary(ops.ISNAN, ratio), math.inf, ratio)))


def _measure(
    rule: Callable[[Node, Any, Shape], Node], x: Node, ord: Order, axes: Shape, keepdims: bool
) -> Tensor:
    """Apply a rule, which keeps the axes, in the working dtype."""
    dtype = floating(x.dtype)
    result = cast(rule(cast(x, working(dtype)), ord, axes), real_dtype(dtype))
    if not keepdims:
        kept = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
        result = reshape(result, kept)
    return wrap(copy(result))


def _vector_norm(x: Node, ord: Order, axes: Shape) -> Node:
    if isinstance(ord, str):
        raise ValueError(f"norm: order {ord!r} is for matrices; a vector's has to be a number")
    order = 2.0 if ord is None else float(ord)
    if order == 2 and x.size:
        length = apply(_LENGTH, (x,), _collapsed(x.shape, axes), real_dtype(x.dtype), axes)
        return backlog.note_summary(length, x)
    if order == 0:
        return cast(sum_(binary(ops.NOT_EQUAL, x, 0), axes, True), real_dtype(x.dtype))
    sizes = _sizes(x)
    if order == 1:
        return sum_(sizes, axes, True)
    if math.isinf(order):
        return _extreme(sizes, order, axes)
    if not x.size:
        return power(sum_(sizes, axes, True), 1 / order)
    # Relative to the term that counts most, no power overflows.
    unit = _extreme(untracked(sizes), order, axes)
    has_no_unit = binary(ops.EQUAL, unit, 0)
    unit = where(has_no_unit, 1, where(unary(ops.ISINF, unit), 1, unit))
    total = sum_(power(binary(ops.DIVIDE, sizes, unit), order), axes, True)
    if order > 0:  # The gradient at the origin is zero.
        is_zero = binary(ops.EQUAL, total, 0)
        total, unit = where(is_zero, 1, total), where(is_zero, 0, unit)
    else:  # A zero makes the total infinite, which fast math may lose.
        total = where(has_no_unit, math.inf, total)
    return binary(ops.MULTIPLY, power(total, 1 / order), unit)


def _length(x: Node, axes: Shape) -> Node:
    """Scaling by a power of two is exact, and keeps the squares from overflowing or vanishing."""
    parts = [real(x), imag(x)] if x.dtype.kind == "c" else [x]
    dtype = parts[0].dtype
    limit = 126 if dtype is float32 else 1022
    shift = cast(clip(unary(ops.EXPONENT, max_(larger_part(x), axes, True)), -limit, limit), dtype)
    scale = binary(ops.LDEXP, 1, unary(ops.NEGATIVE, shift))
    scaled = [sealed(Term(part) * Term(scale)).node for part in parts]
    squares = reduce(partial(binary, ops.ADD), (binary(ops.MULTIPLY, y, y) for y in scaled))
    return binary(ops.LDEXP, unary(ops.SQRT, sum_(squares, axes, True)), shift)


_LENGTH = Composite("norm", _length)


def _matrix_norm(x: Node, ord: Any, axes: Shape) -> Node:
    if ord in (None, "fro", "f"):
        return _vector_norm(x, 2, axes)
    if ord in (1, -1, math.inf, -math.inf):
        summed, compared = axes if abs(ord) == 1 else axes[::-1]
        return _extreme(sum_(_sizes(x), summed, True), ord, (compared,))
    if ord not in (2, -2, "nuc"):
        raise ValueError(
            f"norm: order {ord!r} is not one for matrices; use 'fro', 'nuc', or +-1, 2 or inf"
        )
    order = [*(axis for axis in range(len(x.shape)) if axis not in axes), *axes]
    values = node_of(svdvals(wrap(permuted(x, order))))
    last = (len(order) - 2,)
    result = sum_(values, last, True) if ord == "nuc" else _extreme(values, ord, last)
    return reshape(result, _collapsed(x.shape, axes))


def _sizes(x: Node) -> Node:
    return node_of(abs(wrap(x)))


def _extreme(sizes: Node, order: float, axes: Shape) -> Node:
    """The largest for a positive order, which is zero if there are none, or else the smallest."""
    if order < 0:
        return min_(sizes, axes, True)
    return (max_ if sizes.size else sum_)(sizes, axes, True)


def _collapsed(shape: Shape, axes: Shape) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
