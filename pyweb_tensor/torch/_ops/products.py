"""Products of matrices and vectors."""

# mypy: disable-error-code="override, assignment"

from __future__ import annotations

from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import products
from pyweb_tensor._src.graph.node import Node, cast, regardless_of, result_dtype
from pyweb_tensor._src.graph.shapes import broadcast_shapes
from pyweb_tensor._src.tensor.handle import Handle, node, node_of, operand
from pyweb_tensor.torch._base import TensorBase
from pyweb_tensor.torch._names import unpacked
from pyweb_tensor.torch._ops.promotion import converted
from pyweb_tensor.torch._ops.table import (
    Number,
    Tensor,
    as_dim,
    function,
    in_place,
    op,
    ranked,
    same_dtype,
    seen,
)

__all__ = [
    "addbmm", "addmm", "addmv", "addmv_", "addr", "baddbmm", "bmm", "cross", "dot", "einsum", "ger",
    "inner", "kron", "matmul", "mm", "mv", "outer", "tensordot", "trace", "vdot",
]  # fmt: skip


def _product(name: str, a: Node, b: Node) -> Node:
    """A half type may meet float32, as it does under autocast."""
    if a.dtype is not b.dtype and working(a.dtype) is not working(b.dtype):
        same_dtype(name, a, b)
    return products.autocast_matmul(a, b)


def _ranked_product(name: str, first: Tensor, second: Tensor, *ranks: int) -> Node:
    a, b = node_of(first), node_of(second)
    if (len(a.shape), len(b.shape)) != ranks or a.shape[:-2] != b.shape[:-2]:
        raise ShapeError(
            f"{name}: needs {ranks[0]} and {ranks[1]} dimensions that do not broadcast, "
            f"got {a.shape} and {b.shape}; use matmul"
        )
    return _product(name, a, b)


@op
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """`input @ other`."""
    return _product("matmul", node_of(input), node(other))


@op
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    return _ranked_product("mm", input, mat2, 2, 2)


@op
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two batches of matrices."""
    return _ranked_product("bmm", input, mat2, 3, 3)


@op
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    return _ranked_product("mv", input, vec, 2, 1)


@op
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The product of two vectors."""
    return _ranked_product("dot", input, tensor, 1, 1)


@op
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """`dot`, with the first vector conjugated."""
    return _ranked_product("vdot", input.conj(), other, 1, 1)


@op
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of the products of two vectors' elements."""
    ranked("outer", input, 1)
    ranked("outer", vec2, 1)
    return input.unsqueeze(1) * vec2


def _added(name: str, input: Tensor, product: Node, beta: Number, alpha: Number) -> Node:
    """`beta * input + alpha * product`. With a `beta` of 0, even a NaN in `input` is ignored."""
    x = node_of(input)
    if broadcast_shapes(name, x.shape, product.shape) != product.shape:
        raise ShapeError(f"{name}: input of {x.shape} does not expand to {product.shape}")
    dtype = result_dtype(x, product)
    inside = working(dtype)
    total = cast(product, inside)
    if type(alpha) is not int or alpha != 1:
        total = total * converted(operand(alpha), inside)
    if not isinstance(beta, Handle) and beta == 0:
        return regardless_of(cast(total, dtype), x)
    x = cast(x, inside)
    scaled = x if type(beta) is int and beta == 1 else x * converted(operand(beta), inside)
    return cast(total + scaled, dtype)


@op
def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * mm(mat1, mat2)`."""
    return _added("addmm", input, _ranked_product("addmm", mat1, mat2, 2, 2), beta, alpha)


@op
def addmv(
    input: Tensor, mat: Tensor, vec: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * mv(mat, vec)`."""
    return _added("addmv", input, _ranked_product("addmv", mat, vec, 2, 1), beta, alpha)


@op
def addr(
    input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * outer(vec1, vec2)`."""
    return _added("addr", input, node_of(outer(vec1, vec2)), beta, alpha)


@op
def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2)`."""
    return _added("baddbmm", input, _ranked_product("baddbmm", batch1, batch2, 3, 3), beta, alpha)


@op
def addbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2).sum(0)`."""
    ranked("addbmm", batch1, 3)
    ranked("addbmm", batch2, 3)
    return _added(
        "addbmm", input, node_of(tensordot(batch1, batch2, ((0, 2), (0, 1)))), beta, alpha
    )


@op
def inner(input: Tensor, other: Tensor) -> Tensor:
    """The sums of products over the last dimensions."""
    return tensordot(input, other, ([-1], [-1])) if input.ndim and other.ndim else input * other


@op
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """The sums of products over so many dimensions, or over those of two lists."""
    same_dtype("tensordot", a, b)
    dims = dims.tolist() if isinstance(dims, pw.Tensor) else dims
    if isinstance(dims, int):
        if not 0 <= dims <= min(a.ndim, b.ndim):
            raise ShapeError(f"tensordot: cannot sum {dims} dimensions of {a.shape} and {b.shape}")
        dims = range(-dims, 0), range(dims)
    left, right = [*range(a.ndim)], [*range(a.ndim, a.ndim + b.ndim)]
    if len(dims[0]) != len(dims[1]):
        raise ShapeError(f"tensordot: the two lists in {dims} differ in length")
    for first, second in zip(*dims, strict=True):
        right[as_dim("tensordot", second, b.ndim)] = as_dim("tensordot", first, a.ndim)
    return einsum(a, left, b, right, [n for n in left + right if (n in left) != (n in right)])


@function
def einsum(*args: Any) -> Tensor:
    """The sums of products that an equation, or lists of labels, describe."""
    if not args or not isinstance(args[0], str):
        return node_of(pw.einsum(*args))
    equation, *operands = args
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    operands = unpacked(tuple(operands))
    if not (arrow and "..." in inputs and "..." not in output):
        return node_of(pw.einsum(equation, *operands))
    found = seen(pw.einsum(f"{inputs}->...{output}", *operands))  # NumPy cannot sum over `...`.
    extra = [*range(found.ndim - len(output))]
    return found.sum(extra, dtype=found.dtype) if extra else node_of(found)


@op
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product."""
    return pw.kron(input, other)


@op
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross product along a dimension, by default the first of size 3."""
    at = next((n for n, size in enumerate(input.shape) if size == 3), 0) if dim is None else dim
    if input.ndim != other.ndim or (input.size(at), other.size(at)) != (3, 3):
        raise ShapeError(f"cross: needs size 3 along dim {at}, got {input.shape} and {other.shape}")
    return pw.cross(input, other, axis=at)


@op
def trace(input: Tensor) -> Tensor:
    """The sum along a matrix's diagonal."""
    ranked("trace", input, 2)
    return input.diagonal().sum()


ger = outer

# The in-place forms that are functions too.
addmv_ = in_place(addmv)


class ProductMethods(TensorBase):
    __slots__ = ()

    addbmm = addbmm
    addbmm_ = in_place(addbmm)
    addmm = addmm
    addmm_ = in_place(addmm)
    addmv = addmv
    addmv_ = addmv_
    addr = addr
    addr_ = in_place(addr)
    baddbmm = baddbmm
    baddbmm_ = in_place(baddbmm)
    bmm = bmm
    cross = cross
    dot = dot
    ger = ger
    inner = inner
    kron = kron
    matmul = matmul
    mm = mm
    mv = mv
    outer = outer
    trace = trace
    vdot = vdot
