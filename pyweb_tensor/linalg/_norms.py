"""Norms, condition numbers and products."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import inf, isinf, nan, prod
from operator import add
from typing import Any

from pyweb_tensor._src.api import manipulation, products
from pyweb_tensor._src.graph.dtypes import float32, floating, real_dtype, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.elementwise import clip
from pyweb_tensor._src.graph.functions.power import power
from pyweb_tensor._src.graph.functions.reductions import any_, max_, min_, sum_
from pyweb_tensor._src.graph.functions.views import copy, permuted, reshape, untracked
from pyweb_tensor._src.graph.node import (
    Composite,
    Node,
    apply,
    binary,
    cast,
    imag,
    nominal_dtype,
    real,
    where,
)
from pyweb_tensor._src.graph.notes import note_summary
from pyweb_tensor._src.graph.primitives import elementwise as ops, elementwise_rule
from pyweb_tensor._src.graph.primitives.real_functions import sealed
from pyweb_tensor._src.graph.shapes import Shape, as_axes, as_axis
from pyweb_tensor._src.tensor.handle import node, node_of
from pyweb_tensor._src.tensor.pairing import together
from pyweb_tensor._src.tensor.publishing import published
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike, Axes, DTypeLike
from pyweb_tensor.linalg._decompositions import svdvals
from pyweb_tensor.linalg._equations import are_uneven, eliminate, identities_like
from pyweb_tensor.linalg._operands import LinAlgError, larger_part, matrices, square_matrices
from pyweb_tensor.linalg._precision import SMALLEST_RATIO, Results, in_enough_precision

Order = float | str | None


@published
def norm(x: ArrayLike, ord: Order = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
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


@published
def vector_norm(
    x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` over any axes. Order 0 counts the nonzero elements."""
    found = node(x)
    return _measure(_vector_norm, found, ord, as_axes("vector_norm", axis, found.shape), keepdims)


@published
def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Order = "fro") -> Tensor:
    """The norm of each matrix. `ord` is "fro", "nuc", or plus or minus 1, 2 or `inf`."""
    return norm(x, ord, (-2, -1), keepdims)


@published
def cond(x: ArrayLike, p: Order = None) -> Tensor:
    """The condition number of each matrix in the norm `p`, by default 2. Singular gives `inf`."""
    a = matrices("cond", x) if p in (None, 2, -2) else square_matrices("cond", x)
    if 0 in a.shape[-2:]:
        raise LinAlgError(f"cond: is not defined for empty matrices, got shape {a.shape}")

    def compute(matrix: Tensor) -> tuple[Results, Tensor]:
        if p in (None, 2, -2):
            values = svdvals(matrix)
            high, low = values[..., 0], values[..., -1]
            return (low / high if p == -2 else high / low,), low < high * SMALLEST_RATIO
        inverse, pivots = eliminate(node_of(matrix), identities_like(node_of(matrix)))
        product = matrix_norm(matrix, ord=p) * matrix_norm(wrap(inverse), ord=p)
        found = where(any_(pivots.equals(0), -1, False), nan, node_of(product))
        return (wrap(found),), are_uneven(pivots).any(-1) | (product * SMALLEST_RATIO > 1)

    ratio = node_of(in_enough_precision(compute, wrap(a))[0])
    has_nan = any_(a.apply(ops.ISNAN), (-2, -1), False)
    return wrap(where(has_nan, nan, where(ratio.apply(ops.ISNAN), inf, ratio)))


def _measure(
    rule: Callable[[Node, Any, Shape], Node], x: Node, ord: Order, axes: Shape, keepdims: bool
) -> Tensor:
    """Apply a rule, which keeps the axes, in the working dtype."""
    dtype = floating(nominal_dtype(x))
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
        return note_summary(length, x)
    if order == 0:
        return cast(sum_(binary(ops.NOT_EQUAL, x, 0), axes, True), real_dtype(x.dtype))
    sizes = _sizes(x)
    if order == 1:
        return sum_(sizes, axes, True)
    if isinf(order):
        return _extreme(sizes, order, axes)
    if not x.size:
        return power(sum_(sizes, axes, True), 1 / order)
    # Relative to the term that counts most, no power overflows.
    unit = _extreme(untracked(sizes), order, axes)
    has_no_unit = unit.equals(0)
    unit = where(has_no_unit, 1, where(unit.apply(ops.ISINF), 1, unit))
    total = sum_(power(sizes / unit, order), axes, True)
    if order > 0:  # The gradient at the origin is zero.
        is_zero = total.equals(0)
        total, unit = where(is_zero, 1, total), where(is_zero, 0, unit)
    else:  # A zero makes the total infinite, which fast math may lose.
        total = where(has_no_unit, inf, total)
    return power(total, 1 / order) * unit


def _length(x: Node, axes: Shape) -> Node:
    """Scaling by a power of two is exact, and keeps the squares from overflowing or vanishing."""
    parts = [real(x), imag(x)] if x.dtype.kind == "c" else [x]
    dtype = parts[0].dtype
    limit = 126 if dtype is float32 else 1022
    shift = cast(clip(max_(larger_part(x), axes, True).apply(ops.EXPONENT), -limit, limit), dtype)
    scale = binary(ops.LDEXP, 1, -shift)
    scaled = [sealed(part * scale) for part in parts]
    squares = reduce(add, (y * y for y in scaled))
    return binary(ops.LDEXP, sum_(squares, axes, True).apply(ops.SQRT), shift)


_LENGTH = Composite("norm", _length, elementwise_rule(ops.norm_vjp))


def _matrix_norm(x: Node, ord: Any, axes: Shape) -> Node:
    if ord in (None, "fro", "f"):
        return _vector_norm(x, 2, axes)
    if ord in (1, -1, inf, -inf):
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


# The products that `linalg` defines more strictly than the top level does, and chains of them.


@published
def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Tensor:
    """Cross products of the vectors of 3 elements along an axis."""
    for shape in (as_tensor(x1).shape, as_tensor(x2).shape):
        if shape[as_axis("cross", axis, shape)] != 3:
            raise ShapeError(f"cross: axis {axis} of shape {shape} has to have 3 elements")
    return products.cross(x1, x2, axis=axis)


@published
def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Tensor:
    """A view of each matrix's diagonal, `offset` places above the main one."""
    return manipulation.diagonal(x, offset, -2, -1)


@published
def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sum along each matrix's diagonal, `offset` places above the main one."""
    return products.trace(x, offset, -2, -1, dtype)


@published
def outer(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """The matrix of every product of an element of one vector and an element of another."""
    shapes = as_tensor(x1).shape, as_tensor(x2).shape
    if any(len(shape) != 1 for shape in shapes):
        raise ShapeError(f"outer: needs two vectors, got shapes {shapes}; pw.outer flattens them")
    return products.outer(x1, x2)


@published
def multi_dot(arrays: Sequence[ArrayLike], *, out: Tensor | None = None) -> Tensor:
    """The product of a chain of matrices, in the cheapest order. Its ends may be vectors."""
    if len(arrays) < 2:
        raise ValueError(f"multi_dot: needs at least two tensors, got {len(arrays)}")
    if len(arrays) == 2:
        return products.dot(arrays[0], arrays[1], out)
    chain = list(map(wrap, together(arrays)))
    shapes, last = [x.shape for x in chain], len(chain) - 1
    for at, shape in enumerate(shapes):
        if len(shape) != 2 and (len(shape) != 1 or 0 < at < last):
            raise LinAlgError(f"multi_dot: tensor {at} has shape {shape}, and is not a matrix")
    sides = [prod(shapes[0][:-1]), *(shape[0] for shape in shapes[1:]), prod(shapes[-1][1:])]

    # For each run of the chain: the least cost of its product, and where that splits it.
    best = {(at, at + 1): (0, at) for at in range(len(chain))}
    for length in range(2, len(chain) + 1):
        for start in range(len(chain) - length + 1):
            stop = start + length
            area = sides[start] * sides[stop]
            best[start, stop] = min(
                (best[start, cut][0] + best[cut, stop][0] + area * sides[cut], cut)
                for cut in range(start + 1, stop)
            )
    return _multiply(chain, best, 0, len(chain), out)


def _multiply(
    chain: list[Tensor],
    best: dict[tuple[int, int], tuple[int, int]],
    start: int,
    stop: int,
    out: Any,
) -> Tensor:
    if stop == start + 1:
        return chain[start]
    _, cut = best[start, stop]
    left, right = _multiply(chain, best, start, cut, None), _multiply(chain, best, cut, stop, None)
    return products.matmul(left, right, out)
