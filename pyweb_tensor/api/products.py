"""Products of vectors, matrices and tensors."""

from collections.abc import Iterable
from operator import index
from typing import Any

from pyweb_tensor.api.manipulation import diagonal, moveaxis
from pyweb_tensor.core.dtypes import optional_dtype, working
from pyweb_tensor.core.errors import ShapeError
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.promotion import promote
from pyweb_tensor.core.shapes import as_axes, as_axis
from pyweb_tensor.graph import products, reductions, views
from pyweb_tensor.graph.creation import constant
from pyweb_tensor.graph.einsum import einsum
from pyweb_tensor.graph.elementwise import binary, cast, conjugate
from pyweb_tensor.graph.views import flattened
from pyweb_tensor.handle.base import node, node_of
from pyweb_tensor.handle.pairing import taken_as, together
from pyweb_tensor.handle.tensor import Tensor, deliver, wrap
from pyweb_tensor.ops.elementwise import MULTIPLY

__all__ = [
    "cross",
    "dot",
    "inner",
    "kron",
    "matmul",
    "matvec",
    "outer",
    "tensordot",
    "trace",
    "vdot",
    "vecdot",
    "vecmat",
]


def matmul(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """`x1 @ x2`: matrices in the last two axes, broadcast over the others, or vectors."""
    return deliver("matmul", products.matmul(*together((x1, x2))), out)


def dot(a: Any, b: Any, out: Any = None) -> Tensor:
    """Sums of products over the last axis of `a` and the second to last, or only, axis of `b`."""
    x, y = together((a, b))
    if not x.shape or not y.shape:
        return deliver("dot", binary(MULTIPLY, x, y), out)
    return deliver("dot", _paired("dot", x, y, -1, max(len(y.shape) - 2, 0)), out)


def inner(a: Any, b: Any, /) -> Tensor:
    """Sums of products over the last axes, for every pair of rows."""
    x, y = together((a, b))
    return wrap(_paired("inner", x, y, -1, -1) if x.shape and y.shape else binary(MULTIPLY, x, y))


def vdot(a: Any, b: Any, /) -> Tensor:
    """The dot product of the flattened tensors, with the first conjugated."""
    x, y = map(flattened, together((a, b)))
    return wrap(_paired("vdot", conjugate(x), y, 0, 0))


def outer(a: Any, b: Any, out: Any = None) -> Tensor:
    """The matrix of every product of an element of `a` and an element of `b`."""
    x, y = together((a, b))
    return deliver("outer", binary(MULTIPLY, views.reshape(x, (x.size, 1)), flattened(y)), out)


def tensordot(a: Any, b: Any, /, axes: Any = 2) -> Tensor:
    """Sums of products over pairs of axes.

    `axes` is two sequences of axes, or a count of the last axes of `a` and the first of `b`.
    """
    x, y = together((a, b))
    if isinstance(axes, Iterable) and getattr(axes, "shape", None) != ():
        first, second = axes
    elif index(axes) < 0:
        raise ShapeError(f"tensordot: axes={axes} is not a count of axes")
    else:
        first, second = range(-axes, 0), range(axes)
    return wrap(_paired("tensordot", x, y, first, second))


def _paired(name: str, x: Node, y: Node, x_axes: Any, y_axes: Any) -> Node:
    first, second = as_axes(name, x_axes, x.shape), as_axes(name, y_axes, y.shape)
    if [x.shape[axis] for axis in first] != [y.shape[axis] for axis in second]:
        raise ShapeError(
            f"{name}: shapes {x.shape} and {y.shape} do not match: "
            f"axes {first} of the first are paired with axes {second} of the second"
        )
    partners = dict(zip(second, first, strict=True))
    left = tuple(range(len(x.shape)))
    right = tuple(partners.get(axis, len(left) + axis) for axis in range(len(y.shape)))
    output = tuple(label for label in left + right if label not in first)
    return einsum(name, (x, y), (left, right), output)


def vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: int = -1) -> Tensor:
    """Dot products along an axis, with the first conjugated, broadcast over the other axes."""
    x, y = together((x1, x2))
    if x.shape[as_axis("vecdot", axis, x.shape)] != y.shape[as_axis("vecdot", axis, y.shape)]:
        raise ShapeError(f"vecdot: shapes {x.shape} and {y.shape} differ along axis {axis}")

    def labels(rank: int) -> tuple[int, ...]:
        others = range(1 - rank, 0)
        return (*others[: axis % rank], 0, *others[axis % rank :])

    ranks = len(x.shape), len(y.shape)
    output = tuple(range(1 - max(ranks), 0))
    result = einsum("vecdot", (conjugate(x), y), tuple(map(labels, ranks)), output)
    return deliver("vecdot", result, out)


def matvec(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """Matrices in the last two axes times vectors in the last one, broadcast over the others."""
    matrix, vector = together((x1, x2))
    return deliver("matvec", _apply_matrices("matvec", matrix, vector), out)


def vecmat(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """Conjugated vectors times matrices, broadcast over the other axes."""
    vector, matrix = together((x1, x2))
    result = _apply_matrices("vecmat", node_of(wrap(matrix).mT), conjugate(vector))
    return deliver("vecmat", result, out)


def _apply_matrices(name: str, matrix: Node, vector: Node) -> Node:
    if len(matrix.shape) < 2 or matrix.shape[-1:] != vector.shape[-1:]:
        raise ShapeError(f"{name}: matrices {matrix.shape} do not fit vectors {vector.shape}")
    columns = products.matmul(matrix, views.reshape(vector, (*vector.shape, 1)))
    return views.reshape(columns, columns.shape[:-1])


def kron(a: Any, b: Any) -> Tensor:
    """The Kronecker product: a block `a[i, j] * b` for each element of `a`."""
    x, y = together((a, b))
    x, y = views.with_rank(x, len(y.shape)), views.with_rank(y, len(x.shape))
    blocks = views.reshape(x, tuple(n for size in x.shape for n in (size, 1)))
    within = views.reshape(y, tuple(n for size in y.shape for n in (1, size)))
    shape = tuple(m * n for m, n in zip(x.shape, y.shape, strict=True))
    return wrap(views.reshape(binary(MULTIPLY, blocks, within), shape))


def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    """Cross products of vectors of 3 elements. A vector of 2 lies in the plane of the first two.

    `axisa`, `axisb` and `axisc` say where the vectors are in `a`, `b` and the result, and `axis`
    sets all three.
    """
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = together((a, b))
    dtype = promote(x.dtype, y.dtype)
    u, v = _components(cast(x, working(dtype)), axisa), _components(cast(y, working(dtype)), axisb)
    if len(u) == len(v) == 2:
        return wrap(cast(node(u[0] * v[1] - u[1] * v[0]), dtype))
    zero = wrap(constant(0, working(dtype)))
    u, v = [*u, zero], [*v, zero]
    parts = [cast(node(u[i] * v[j] - u[j] * v[i]), dtype) for i, j in ((1, 2), (2, 0), (0, 1))]
    return wrap(views.stack(parts, axisc))


def _components(x: Node, axis: int) -> list[Tensor]:
    if x.shape[as_axis("cross", axis, x.shape)] not in (2, 3):
        raise ShapeError(f"cross: axis {axis} of shape {x.shape} has to have 2 or 3 elements")
    return list(moveaxis(wrap(x), axis, 0))


def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Tensor:
    """The sum along the diagonal `offset` places above the main one."""
    values = node_of(diagonal(wrap(taken_as(a, dtype)), offset, axis1, axis2))
    return deliver("trace", reductions.sum_(values, -1, False, optional_dtype(dtype)), out)
